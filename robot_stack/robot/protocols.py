"""The parts of a run. Nodes and the direct loop join the same objects, so both behave alike."""

from typing import Protocol

from robot_stack.core.types import Joints
from robot_stack.robot.messages import Cue, Frame, Orders, Readings, Snapshot


class World(Protocol):
    """The twin, in this process or another."""

    def snapshot(self) -> Snapshot: ...


class Camera(Protocol):
    @property
    def playing(self) -> bool:
        """Whether this is a recording with frames still to come."""

    def capture(self, now_ns: int, cue: Cue) -> list[Frame]:
        """The frames taken since the last call, oldest first."""

    def close(self) -> None: ...


class Teleop(Protocol):
    @property
    def playing(self) -> bool:
        """Whether this is a script with motion still to come."""

    def target(self, now_ns: int, cue: Cue) -> Joints | None:
        """Where the operator wants the arm, or None while the cue gives them no command of it."""


class Session(Protocol):
    """A state machine that is stepped once a tick."""

    def step(self, readings: Readings) -> Orders | None:
        """Answers the readings; None ends the run."""

    def close(self) -> None:
        """Lets go of anything unfinished."""
