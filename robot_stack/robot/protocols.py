"""The parts of a run. Nodes and the direct loop join the same objects, so both behave alike."""

from typing import Literal, Protocol

from robot_stack.core.types import Joints
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.control import Fault, Feedback, Limits
from robot_stack.robot.messages import Cue, Frame, Orders, Readings, Snapshot
from robot_stack.robot.status import Brief

Request = Literal["start", "keep", "redo", "success", "failure"]
"""What an operator may ask of a session."""


class World(Protocol):
    """The twin, in this process or another."""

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


class StagedSession(Session, Protocol):
    """A session on a free-running rig. Its cue comes into force once the rig and the operator are ready."""

    @property
    def briefing(self) -> str:
        """What the operator should set up for the present cue."""

    @property
    def hint(self) -> str:
        """What the operator can do once that cue is in force."""

    def request(self, request: Request) -> str | None:
        """Accepts the operator's request, or says why not."""

    def interrupt(self, fault: Fault) -> None:
        """The arm has stopped in the middle of a take."""


class BriefedSession(StagedSession, Protocol):
    """One that has a console."""

    @property
    def brief(self) -> Brief: ...
