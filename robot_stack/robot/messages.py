"""What passes between a rig and the session that runs on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record
from robot_stack.core.types import Floats, Joints
from robot_stack.design.scene import Scene
from robot_stack.robot.board import Board
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.kinematics import JOINT_NAMES

Source = Literal["teleop", "policy", "replay"]

FrameClock = Literal["arrival", "hardware_clock", "system_time", "global_time", "foreign_clock"]
"""What a frame's stamp was worked out from: when it was handed over, or one of its device's clocks.

`foreign_clock` marks a frame whose own stamp was not on this machine's clock. It has the time of handover.
"""

Pose = tuple[float, float, float, float, float, float, float]
"""x, y, z in the base frame, then a unit quaternion as w, x, y, z."""


@dataclass(frozen=True)
class JointSample:
    stamp_ns: int
    position: Joints
    current_a: Floats | None = None
    """The six motors' currents. Only the measured state of a real or emulated arm has them."""

    @classmethod
    def of_named(
        cls, stamp_ns: int, names: Sequence[str], positions: Sequence[float], defaults: Mapping[str, float]
    ) -> "JointSample":
        """Puts joints that come in any order into ours. Without names, they are in that order already.

        Only a joint in `defaults` may be left out.
        """
        if not names:
            return cls(stamp_ns, np.array(positions))
        if strange := [name for name in names if name not in JOINT_NAMES]:
            # The nearest name is no guide, as piper_ros's `joint7` is the gripper.
            raise InputError(f"unknown joint {strange[0]!r:.40}; the joints are {', '.join(JOINT_NAMES)}.")
        if not len(names) == len(set(names)) == len(positions):
            raise InputError("its names and positions do not pair up; give each joint once, with a position.")
        given = {**defaults, **dict(zip(names, positions, strict=True))}
        if missing := [name for name in JOINT_NAMES if name not in given]:
            raise InputError(f"it leaves out {', '.join(missing)}; give a position for each.")
        return cls(stamp_ns, np.array([given[name] for name in JOINT_NAMES]))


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
    more_to_play: bool = False
    """It is from a video file that has further frames."""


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
    """Asks for a calibration board to be shown or waved to a camera."""

    board: Board
    camera: str
    waving: bool
    position: str | None = None
    """The tripod position at which the camera stands."""


class EpisodeRequest(Record):
    """What a session wants of the rig: a scene, and who commands the arm. A new serial is a new episode."""

    serial: int = 0
    scene: Scene | None = None
    source: Source | None = None
    """Who commands the arm. With nobody, it holds."""
    start: tuple[float, ...] | None = None
    """Where the arm is to start from, if not from home."""
    from_here: bool = False
    """The arm starts from the pose that it is in, and is not moved first."""
    calibration: BoardRequest | None = None
    positions: dict[str, str] = Field(default_factory=dict)
    """The tripod position of each camera that is moved between episodes."""
    handovers: int | None = None
    """How often the source has changed in this episode. None if it is one in which that cannot happen."""

    @classmethod
    def for_board(cls, job: BoardRequest) -> "EpisodeRequest":
        positions = {} if job.position is None else {job.camera: job.position}
        return cls(calibration=job, positions=positions).next(None, "teleop")

    def with_positions(self, positions: Mapping[str, str]) -> "EpisodeRequest":
        return self.model_copy(update={"positions": dict(positions)})

    def next(self, scene: Scene | None, source: Source | None) -> "EpisodeRequest":
        return self.model_copy(update={"serial": self.serial + 1, "scene": scene, "source": source})

    def with_handovers(self) -> "EpisodeRequest":
        """The operator may take over in this episode."""
        return self.model_copy(update={"handovers": 0})

    def handed_to(self, source: Source) -> "EpisodeRequest":
        """The episode goes on from where the arm is, with this source."""
        return self.model_copy(update={"source": source, "handovers": (self.handovers or 0) + 1})

    def at_rest(self) -> "EpisodeRequest":
        """The episode is over. A session says so before it does anything slow, such as saving."""
        return self.model_copy(update={"source": None})


class Snapshot(Record):
    """The simulator at one instant: enough to draw it."""

    joints: tuple[float, ...]
    objects: dict[str, Pose]
    scene: Scene | None
    board: Board | None = None
    """The calibration board, if there is one."""
    board_on_table: bool = False
    """For a camera on the wrist. Otherwise the board is in the gripper."""


@dataclass(frozen=True)
class Readings:
    """What the rig has reported since the session's last step."""

    now_ns: int
    states: Sequence[JointSample]
    commands: Sequence[JointSample]
    """What the guard really sent to the arm."""
    frames: Mapping[str, Sequence[Frame]]
    request: EpisodeRequest = field(default_factory=EpisodeRequest)
    """The request that is in effect. The sequencer fills in this field and those below."""
    objects: Mapping[str, Pose] = field(default_factory=dict)
    """The simulator's true poses. A physical rig has none."""
    playing: bool = False
    """The scripted operator or a video file has not reached its end."""
    operator: str = ""
    """What moves the arm in a demo."""
    awaits_operator: bool = False
    """The rig is at rest between episodes, with a question open. The session may then change its request."""
    leader: JointSample | None = None
    """The leader arm's latest pose. The rig reports it only where the operator may take over with it."""


@dataclass(frozen=True)
class SessionOutput:
    """A session's answer to its readings."""

    request: EpisodeRequest
    target: Joints | None = None
    """The policy's command for this instant, if it has one."""
    halt: Literal["stop", "release"] | None = None
    """An action that ends the arm's motion at once, with no braking."""
    plan: Joints | None = None
    """The action chunk that `target` is from, if the operator may see it."""
