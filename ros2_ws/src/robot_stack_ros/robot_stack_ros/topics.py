"""Every topic: its name under the run's namespace, its quality of service, and its conversions."""

import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState
from std_msgs.msg import String

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.records import R, Record
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import Cue, JointSample, Snapshot, Source

T = TypeVar("T")

# All are reliable, as best effort drops large messages without a word.
_STREAM = QoSProfile(depth=256)
_COMMAND = QoSProfile(depth=1)
_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@dataclass(frozen=True)
class Topic(Generic[T]):
    name: str
    kind: type
    qos: Any
    encode: Callable[[T], Any]
    decode: Callable[[Any], T]


@dataclass(frozen=True)
class Picture:
    stamp_ns: int
    jpeg: bytes


class Tick(Record):
    stamp_ns: int
    cue: Cue
    snapshot: Snapshot
    fault: str | None


class Ack(Record):
    """A node's work for one tick is done. Each kind of node fills in its own fields."""

    stamp_ns: int
    commanded: bool = False
    """Teleop, evaluator: a command with this stamp was published."""
    playing: bool = False
    """Teleop, cameras: a script or a video has not reached its end."""
    frames: tuple[tuple[int, int], ...] = ()
    """Cameras: the stamp and number of each frame that was published."""
    cue: Cue | None = None
    """Collector, evaluator: the new cue, if there is one."""
    setpoint: tuple[float, ...] = ()
    """Arm: what the guard let through."""
    fault: str | None = None


READY_STAMP_NS = -1
"""The stamp of a node's first acknowledgement, which says that it is connected."""


def _stamped(message: Any, stamp_ns: int, frame_id: str = "") -> Any:
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, NS_PER_S)
    message.header.frame_id = frame_id
    return message


def _stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec)


def _joints(name: str, qos: Any) -> Topic[JointSample]:
    def encode(sample: JointSample) -> Any:
        return _stamped(JointState(name=JOINT_NAMES, position=sample.position.tolist()), sample.stamp_ns)

    return Topic(
        name, JointState, qos, encode, lambda sent: JointSample(_stamp_of(sent), np.array(sent.position))
    )


def _internal(name: str, kind: type[R]) -> Topic[R]:
    return Topic(
        f"_internal/{name}",
        String,
        _LATCHED,
        lambda record: String(data=record.model_dump_json()),
        lambda message: kind.model_validate_json(message.data),
    )


JOINT_STATES = _joints("arm/joint_states", _STREAM)
SENT_COMMANDS = _joints("arm/sent_commands", _STREAM)
TICK = _internal("tick", Tick)


def commands(source: Source) -> Topic[JointSample]:
    return _joints(f"arm/commands/{source}", _COMMAND)


def ack(node: str) -> Topic[Ack]:
    return _internal(f"ack/{node}", Ack)


def pictures(camera: str) -> Topic[Picture]:
    def encode(picture: Picture) -> Any:
        message = CompressedImage(format="rgb8; jpeg compressed bgr8", data=array.array("B", picture.jpeg))
        return _stamped(message, picture.stamp_ns, _optical_frame(camera))

    name = f"cameras/{camera}/color/image_raw/compressed"
    return Topic(
        name, CompressedImage, _STREAM, encode, lambda sent: Picture(_stamp_of(sent), bytes(sent.data))
    )


def publish_camera_info(node: Any, camera: str, optics: Calibration) -> None:
    matrix = np.array([[optics.fx, 0, optics.cx], [0, optics.fy, optics.cy], [0, 0, 1]])
    message = CameraInfo(width=optics.width, height=optics.height, distortion_model="plumb_bob", d=[0.0] * 5)
    message.k, message.r = matrix.ravel(), np.eye(3).ravel()
    message.p = np.column_stack([matrix, np.zeros(3)]).ravel()
    publisher = node.create_publisher(CameraInfo, f"cameras/{camera}/color/camera_info", _LATCHED)
    publisher.publish(_stamped(message, 0, _optical_frame(camera)))


def diagnostics_publisher(node: Any) -> Callable[[int, str | None], None]:
    """Gives a function that publishes, for a stamp, the guard's fault or that there is none."""
    publisher = node.create_publisher(DiagnosticArray, "diagnostics", _LATCHED)

    def publish(stamp_ns: int, fault: str | None) -> None:
        level = DiagnosticStatus.ERROR if fault else DiagnosticStatus.OK
        status = DiagnosticStatus(level=level, name="arm: guard", message=fault or "ok", hardware_id="twin")
        publisher.publish(_stamped(DiagnosticArray(status=[status]), stamp_ns))

    return publish


def _optical_frame(camera: str) -> str:
    return f"{camera}_color_optical_frame"
