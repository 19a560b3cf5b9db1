"""Every topic: its name under the run's namespace, its quality of service, and its conversions."""

import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState
from std_msgs.msg import String

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.records import R, Record
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import (
    CameraDetails,
    EpisodeRequest,
    FrameClock,
    JointSample,
    Snapshot,
    Source,
)
from robot_stack.robot.sim_state import SimState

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
class EncodedImage:
    stamp_ns: int
    content: bytes


class FrameNote(Record):
    """What the standard image messages have no room for."""

    stamp_ns: int
    number: int
    clock: FrameClock | None


class Tick(Record):
    stamp_ns: int
    cue: EpisodeRequest
    snapshot: Snapshot
    fault: str | None
    hand: tuple[float, ...] = ()
    """Where a person wants the arm, if one has taken the scripted operator's place."""


class Ack(Record):
    """A node's work for one tick is done. Each kind of node fills in its own fields."""

    stamp_ns: int
    commanded: bool = False
    """Teleop, evaluator: a command with this stamp was published."""
    playing: bool = False
    """Teleop, cameras: a script or a video has not reached its end."""
    frames: tuple[FrameNote, ...] = ()
    """Cameras: each frame that was published."""
    cue: EpisodeRequest | None = None
    """Collector, evaluator: the new request, if there is one."""
    hand: tuple[float, ...] = ()
    """Collector: for the next tick."""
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


def _internal(name: str, kind: type[R], qos: Any = _LATCHED) -> Topic[R]:
    return Topic(
        f"_internal/{name}",
        String,
        qos,
        lambda record: String(data=record.model_dump_json()),
        lambda message: kind.model_validate_json(message.data),
    )


JOINT_STATES = _joints("arm/joint_states", _STREAM)
SENT_COMMANDS = _joints("arm/sent_commands", _STREAM)
TICK = _internal("tick", Tick)
ORDERS = _internal("orders", ArmCommand, _STREAM)
ARM_STATUS = _internal("arm_status", ArmStatus)
CUE = _internal("cue", EpisodeRequest)
WORLD = _internal("world", SimState)
SERVOS = _joints("_internal/servos", _COMMAND)


def commands(source: Source) -> Topic[JointSample]:
    return _joints(f"arm/commands/{source}", _COMMAND)


def ack(node: str) -> Topic[Ack]:
    return _internal(f"ack/{node}", Ack)


def images(camera: str) -> Topic[EncodedImage]:
    return _compressed(camera, "color/image_raw/compressed", "rgb8; jpeg compressed bgr8", b"")


def depths(camera: str) -> Topic[EncodedImage]:
    header = bytes(12)  # image_transport's, which holds nothing for whole millimetres.
    return _compressed(
        camera, "aligned_depth_to_color/image_raw/compressedDepth", "16UC1; compressedDepth png", header
    )


def _compressed(camera: str, name: str, coding: str, header: bytes) -> Topic[EncodedImage]:
    def encode(image: EncodedImage) -> Any:
        message = CompressedImage(format=coding, data=array.array("B", header + image.content))
        return _stamped(message, image.stamp_ns, _optical_frame(camera))

    def decode(message: Any) -> EncodedImage:
        return EncodedImage(_stamp_of(message), bytes(message.data)[len(header) :])

    return Topic(f"cameras/{camera}/{name}", CompressedImage, _STREAM, encode, decode)


def frame_notes(camera: str) -> Topic[FrameNote]:
    return _internal(f"frames/{camera}", FrameNote, _STREAM)


def camera_details(camera: str) -> Topic[CameraDetails]:
    return _internal(f"details/{camera}", CameraDetails)


def publish_camera_info(node: Any, camera: str, optics: Intrinsics) -> None:
    message = CameraInfo(width=optics.width, height=optics.height, distortion_model=optics.distortion_model)
    message.d, message.k, message.r = list(optics.distortion), optics.matrix.ravel(), np.eye(3).ravel()
    message.p = np.column_stack([optics.matrix, np.zeros(3)]).ravel()
    publisher = node.create_publisher(CameraInfo, f"cameras/{camera}/color/camera_info", _LATCHED)
    publisher.publish(_stamped(message, 0, _optical_frame(camera)))


@dataclass(frozen=True)
class Diagnostic:
    part: str
    problem: str | None
    values: Mapping[str, str] = field(default_factory=dict)


def diagnostics_publisher(node: Any, hardware: str) -> Callable[[int, Sequence[Diagnostic]], None]:
    """Gives a function that is called at every turn, and publishes once a second and on a change."""
    publisher = node.create_publisher(DiagnosticArray, "diagnostics", _LATCHED)
    reported: object = None

    def describe(health: Diagnostic) -> Any:
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if health.problem else DiagnosticStatus.OK,
            name=f"arm: {health.part}",
            message=health.problem or "ok",
            hardware_id=hardware,
            values=[KeyValue(key=key, value=value) for key, value in health.values.items()],
        )

    def publish(stamp_ns: int, parts: Sequence[Diagnostic]) -> None:
        nonlocal reported
        if (news := (stamp_ns // NS_PER_S, parts)) != reported:
            reported = news
            publisher.publish(_stamped(DiagnosticArray(status=list(map(describe, parts))), stamp_ns))

    return publish


def _optical_frame(camera: str) -> str:
    return f"{camera}_color_optical_frame"
