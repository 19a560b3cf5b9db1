"""What passes between a rig and the session that runs on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from robot_stack.core.records import Record
from robot_stack.core.types import Joints
from robot_stack.design.scene import Scene
from robot_stack.robot.board import Board
from robot_stack.robot.calibration import Intrinsics

Source = Literal["teleop", "policy", "replay"]

FrameClock = Literal["arrival", "hardware_clock", "system_time", "global_time"]
"""What a frame's stamp was worked out from: when it was handed over, or one of a RealSense's clocks."""

Pose = tuple[float, float, float, float, float, float, float]
"""x, y, z in the base frame, then a unit quaternion as w, x, y, z."""


@dataclass(frozen=True)
class JointSample:
    stamp_ns: int
    position: Joints


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    """When the image was taken."""
    number: int
    """The camera's own count. A gap means that frames were lost."""
    jpeg: bytes
    clock: FrameClock | None = None
    depth_png: bytes | None = None
    """Millimetres in 16 bits, aligned with the image."""


class CameraDetails(Record):
    """What a run knows of a physical or emulated camera."""

    device: str
    intrinsics: Intrinsics | None
    latency_s: float
    """What has been taken off its stamps."""


class Equipment(Record):
    """What a rig's devices have said of themselves."""

    firmware: str | None = None
    cameras: dict[str, CameraDetails] = Field(default_factory=dict)


class BoardRequest(Record):
    """Asks for a calibration board to be held in the gripper, and shown or waved to a camera."""

    board: Board
    camera: str
    waving: bool


class EpisodeRequest(Record):
    """What the session wants of the whole rig. A new serial means a fresh start.

    On a fresh start the simulator lays out the scene with the arm at home, and video files rewind.
    """

    serial: int = 0
    scene: Scene | None = None
    source: Source | None = None
    """Who commands the arm. With nobody, it holds."""
    start: tuple[float, ...] | None = None
    """Where a free-running arm is to start from, if not from home."""
    showing: BoardRequest | None = None

    def next(self, scene: Scene | None, source: Source | None) -> "EpisodeRequest":
        return self.model_copy(update={"serial": self.serial + 1, "scene": scene, "source": source})

    def at_rest(self) -> "EpisodeRequest":
        """The episode is over. A session says so before it does anything slow, such as saving."""
        return self.model_copy(update={"source": None})


class Snapshot(Record):
    """The simulator at one instant: enough to draw it."""

    joints: tuple[float, ...]
    objects: dict[str, Pose]
    scene: Scene | None
    board: Board | None = None
    """The calibration board in the gripper, if there is one."""


@dataclass(frozen=True)
class Readings:
    """What the rig has reported since the session's last step."""

    now_ns: int
    cue: EpisodeRequest
    """The request in force. A request given in one step is in force at the next."""
    states: Sequence[JointSample]
    commands: Sequence[JointSample]
    """What the guard really sent to the arm."""
    frames: Mapping[str, Sequence[Frame]]
    objects: Mapping[str, Pose]
    """The simulator's true poses. A physical rig has none."""
    playing: bool = False
    """The scripted operator or a video file has not reached its end."""
    fault: str | None = None


@dataclass(frozen=True)
class SessionOutput:
    """A session's answer to its readings."""

    cue: EpisodeRequest
    target: Joints | None = None
    """The policy's command for this instant, if it has one."""
