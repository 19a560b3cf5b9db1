"""What a session must offer."""

from typing import Literal, Protocol

from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import Readings, SessionOutput
from robot_stack.runtime.operator.status import SessionStatus

Request = Literal["start", "keep", "redo", "success", "failure"]
"""What an operator may ask of a session."""


class Session(Protocol):
    """A state machine that is stepped once a tick."""

    def step(self, readings: Readings) -> SessionOutput | None:
        """Answers the readings; None ends the run."""

    def close(self) -> None:
        """Lets go of anything unfinished."""


class StagedSession(Session, Protocol):
    """A session on a free-running rig. Its cue comes into force once the rig and the operator are ready."""

    @property
    def briefing(self) -> str:
        """What the operator should set up for the present request."""

    @property
    def hint(self) -> str:
        """What the operator can do once that request is in force."""

    def request(self, request: Request) -> str | None:
        """Accepts the operator's request, or says why not."""

    def interrupt(self, fault: Fault) -> None:
        """The arm has stopped in the middle of an episode."""


class BriefedSession(StagedSession, Protocol):
    """One that has a console."""

    @property
    def brief(self) -> SessionStatus: ...
