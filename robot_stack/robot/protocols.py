"""The parts of a run. Nodes and the direct loop join the same objects, so both behave alike."""

from typing import Protocol

from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import Feedback, Limits
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.messages import EpisodeRequest, Frame, Snapshot


class World(Protocol):
    """The simulator, in this process or another."""

    def snapshot(self) -> Snapshot: ...


class Arm(Protocol):
    """A real arm's driver. It has no way to disable or reset the arm, as either would drop it."""

    @property
    def firmware(self) -> str: ...

    @property
    def limits(self) -> Limits:
        """The arm's own, intersected with the rig's."""

    def read(self) -> Feedback: ...

    def enable(self) -> None: ...

    def send(self, setpoint: Joints) -> Joints:
        """Gives back the setpoint as it went onto the bus, or raises `LinkError`."""


class Camera(Protocol):
    @property
    def intrinsics(self) -> Intrinsics | None:
        """What the device says of its own optics."""

    @property
    def playing(self) -> bool:
        """Whether this is a recording with frames still to come."""

    def capture(self, now_ns: int, cue: EpisodeRequest) -> list[Frame]:
        """The frames taken since the last call, oldest first."""

    def close(self) -> None: ...


class Teleop(Protocol):
    @property
    def playing(self) -> bool:
        """Whether this is a script with motion still to come."""

    def target(self, now_ns: int, cue: EpisodeRequest) -> Joints | None:
        """Where the operator wants the arm, or None while the request gives them no command of it."""
