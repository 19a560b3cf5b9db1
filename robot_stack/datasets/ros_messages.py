"""Builds, encodes and decodes ROS's standard messages, without ROS."""

from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.types import Floats
from robot_stack.robot.calibration import Intrinsics

JOINT_STATE = "sensor_msgs/msg/JointState"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
STRING = "std_msgs/msg/String"


@cache
def _types(store: Stores = Stores.ROS2_HUMBLE) -> Typestore:
    """The messages that are used here have the same fields in every later release of ROS 2."""
    return get_typestore(store)


def encode(message: Any) -> bytes:
    return bytes(_types().serialize_cdr(message, message.__msgtype__))


def decode(content: bytes, type_name: str, encoding: str) -> Any:
    """`encoding` is "cdr" for ROS 2, or "ros1"."""
    if encoding == "ros1":
        return _types(Stores.ROS1_NOETIC).deserialize_ros1(content, type_name)
    return _types().deserialize_cdr(content, type_name)


def definition(type_name: str) -> str:
    """The text of the type's `.msg` file, followed by those that it uses."""
    return _types().generate_msgdef(type_name, ros_version=2)[0]


def stamp_ns_of(message: Any) -> int:
    """The header's stamp, or 0 if the message has no header."""
    header = getattr(message, "header", None)
    return int(header.stamp.sec * NS_PER_S + header.stamp.nanosec) if header else 0


def string(text: str) -> Any:
    return _new(STRING, text)


def joint_state(stamp_ns: int, names: tuple[str, ...], position: Floats) -> Any:
    return _new(JOINT_STATE, _header(stamp_ns, ""), list(names), position, np.empty(0), np.empty(0))


def compressed_image(stamp_ns: int, frame: str, coding: str, content: bytes) -> Any:
    return _new(COMPRESSED_IMAGE, _header(stamp_ns, frame), coding, np.frombuffer(content, np.uint8))


def camera_info(stamp_ns: int, frame: str, optics: Intrinsics) -> Any:
    return _new(
        CAMERA_INFO,
        header=_header(stamp_ns, frame),
        height=optics.height,
        width=optics.width,
        distortion_model=optics.distortion_model,
        d=np.array(optics.distortion, np.float64),
        k=optics.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([optics.matrix, np.zeros(3)]).ravel(),
        binning_x=0,
        binning_y=0,
        roi=_new("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False),
    )


def transforms(stamp_ns: int, poses: dict[tuple[str, str], Floats]) -> Any:
    """`poses` has each child frame's 4x4 pose in its parent, by the names of the parent and the child."""
    stamped = []
    for (parent, child), pose in poses.items():
        place = _new("geometry_msgs/msg/Vector3", *pose[:3, 3])
        turn = _new("geometry_msgs/msg/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
        transform = _new("geometry_msgs/msg/Transform", place, turn)
        stamped.append(
            _new("geometry_msgs/msg/TransformStamped", _header(stamp_ns, parent), child, transform)
        )
    return _new(TRANSFORMS, stamped)


def _header(stamp_ns: int, frame: str) -> Any:
    return _new(
        "std_msgs/msg/Header", _new("builtin_interfaces/msg/Time", *divmod(stamp_ns, NS_PER_S)), frame
    )


def _new(type_name: str, *fields: Any, **named: Any) -> Any:
    return _types().types[type_name](*fields, **named)
