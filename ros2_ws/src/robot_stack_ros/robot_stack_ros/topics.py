"""The nodes' topics: their names under the run's namespace, their quality of service, and conversions."""

import array
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState
from std_msgs.msg import String

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.records import R, Record
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus, Feedback
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.frames import optical_frame
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import CameraDetails, EpisodeRequest, Frame, FrameClock, JointSample, Source
from robot_stack.robot.sim_state import SimState

T = TypeVar("T")

STREAM_DEPTH = 256
"""How many unread messages of a stream DDS keeps."""

# All are reliable, as best effort drops large messages without a word.
_STREAM = QoSProfile(depth=STREAM_DEPTH)
NEWEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_LATCHED_STREAM = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@dataclass(frozen=True)
class Topic(Generic[T]):
    name: str
    kind: type
    qos: Any
    encode: Callable[[T], Any]
    decode: Callable[[Any], T]

    def writer_qos(self, *, in_lock_step: bool) -> Any:
        """In lock-step no message can grow old, so a writer may keep a long history.

        That is faster: while its history is full, a writer has each message acknowledged on its own.
        """
        return _STREAM if in_lock_step and self.qos is NEWEST else self.qos


@dataclass(frozen=True)
class EncodedImage:
    stamp_ns: int
    content: bytes


class FrameInfo(Record):
    """The fields of a `Frame` that the standard image messages have no room for."""

    stamp_ns: int
    number: int
    clock: FrameClock | None
    more_to_play: bool

    @classmethod
    def of(cls, frame: Frame, stamp_ns: int) -> "FrameInfo":
        return cls(stamp_ns=stamp_ns, number=frame.number, clock=frame.clock, more_to_play=frame.more_to_play)

    def frame(self, jpeg: bytes, depth_png: bytes | None = None) -> Frame:
        return Frame(self.stamp_ns, self.number, jpeg, self.clock, depth_png, self.more_to_play)


class Turn(Record):
    """In lock-step, a node has done its work for this tick."""

    stamp_ns: int
    sent: dict[str, int]
    """How many messages have been published on each topic so far, as far as this node knows."""


def _stamped(message: Any, stamp_ns: int, frame_id: str = "") -> Any:
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, NS_PER_S)
    message.header.frame_id = frame_id
    return message


def _stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec)


def _joints(name: str, qos: Any) -> Topic[JointSample]:
    """The motors' currents travel as `effort`, in amperes. The gripper reports none."""

    def encode(sample: JointSample) -> Any:
        effort = [] if sample.current_a is None else [*sample.current_a.tolist(), math.nan]
        message = JointState(name=JOINT_NAMES, position=sample.position.tolist(), effort=effort)
        return _stamped(message, sample.stamp_ns)

    def decode(message: Any) -> JointSample:
        current_a = np.array(message.effort[:-1]) if message.effort else None
        return JointSample(_stamp_of(message), np.array(message.position), current_a)

    return Topic(name, JointState, qos, encode, decode)


def _internal(name: str, kind: type[R], qos: Any = LATCHED) -> Topic[R]:
    return Topic(
        f"_internal/{name}",
        String,
        qos,
        lambda record: String(data=record.model_dump_json()),
        lambda message: kind.model_validate_json(message.data),
    )


JOINT_STATES = _joints("arm/joint_states", _STREAM)
SENT_COMMANDS = _joints("arm/sent_commands", _STREAM)
ARM_COMMANDS = _internal("arm_commands", ArmCommand, _STREAM)
ARM_STATUS = _internal("arm_status", ArmStatus)
REQUEST = _internal("request", EpisodeRequest)
SIM_START = _internal("sim_start", SimState)
SIM_STATE = _internal("sim_state", SimState, NEWEST)
SERVOS = _joints("_internal/servos", NEWEST)


def commands(source: Source) -> Topic[JointSample]:
    """Anybody may write these, so their joints are matched by name."""
    defaults = {"gripper": math.nan} if source == "teleop" else {}

    def decode(message: Any) -> JointSample:
        return JointSample.of_named(_stamp_of(message), message.name, message.position, defaults)

    return replace(_joints(f"arm/commands/{source}", NEWEST), decode=decode)


def connected(node: str) -> Topic[Turn]:
    """Latched, as it is the one message that is sent before its reader is known to be ready."""
    return _internal(f"connected/{node}", Turn)


def turn(node: str) -> Topic[Turn]:
    return _internal(f"turns/{node}", Turn, NEWEST)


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
        return _stamped(message, image.stamp_ns, optical_frame(camera))

    def decode(message: Any) -> EncodedImage:
        return EncodedImage(_stamp_of(message), bytes(message.data)[len(header) :])

    return Topic(f"cameras/{camera}/{name}", CompressedImage, _STREAM, encode, decode)


def frame_info(camera: str) -> Topic[FrameInfo]:
    return _internal(f"frames/{camera}", FrameInfo, _STREAM)


def camera_details(camera: str) -> Topic[CameraDetails]:
    return _internal(f"details/{camera}", CameraDetails)


def camera_info_publisher(node: Any, camera: str) -> Callable[[int, Intrinsics], None]:
    """Gives a function that is called with each frame's stamp. A late reader gets the last few at once."""
    publisher = node.create_publisher(CameraInfo, f"cameras/{camera}/color/camera_info", _LATCHED_STREAM)

    @functools.lru_cache(maxsize=1)
    def describe(optics: Intrinsics) -> Any:
        info = CameraInfo(width=optics.width, height=optics.height, distortion_model=optics.distortion_model)
        info.d, info.k, info.r = list(optics.distortion), optics.matrix.ravel(), np.eye(3).ravel()
        info.p = np.column_stack([optics.matrix, np.zeros(3)]).ravel()
        return info

    def publish(stamp_ns: int, optics: Intrinsics) -> None:
        publisher.publish(_stamped(describe(optics), stamp_ns, optical_frame(camera)))

    return publish


def clock_publisher(node: Any) -> Callable[[int], None]:
    """Gives a function that tells the run's time to every node that has `use_sim_time`."""
    publisher, message = node.create_publisher(Clock, "/clock", NEWEST), Clock()

    def publish(now_ns: int) -> None:
        message.clock.sec, message.clock.nanosec = divmod(now_ns, NS_PER_S)
        publisher.publish(message)

    return publish


def diagnostics_publisher(node: Any, hardware: str) -> Callable[[int, ArmStatus, Feedback], None]:
    """Gives a function that is called at every turn, and publishes once a second and on a change."""
    publisher = node.create_publisher(DiagnosticArray, "diagnostics", LATCHED)
    reported: object = None

    def describe(part: str, problem: str | None, values: dict[str, str]) -> Any:
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if problem else DiagnosticStatus.OK,
            name=f"arm: {part}",
            message=problem or "ok",
            hardware_id=hardware,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )

    def publish(stamp_ns: int, status: ArmStatus, feedback: Feedback) -> None:
        nonlocal reported
        motors = "on" if feedback.powered else "off"
        details = {"firmware": status.firmware, "mode": feedback.mode, "motors": motors}
        guard = "guard", status.fault.cause if status.fault else None, {"phase": str(status.phase)}
        driver = "driver", "; ".join(feedback.faults) or feedback.link_error, details
        if (news := (stamp_ns // NS_PER_S, guard, driver)) != reported:
            reported = news
            message = DiagnosticArray(status=[describe(*guard), describe(*driver)])
            publisher.publish(_stamped(message, stamp_ns))

    return publish
