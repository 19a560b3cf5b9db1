"""What the sequencer needs of a session."""

from typing import Protocol

from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import Readings, SessionOutput
from robot_stack.robot.operator_input import Key
from robot_stack.runtime.operator.status import SessionStatus


class Session(Protocol):
    """A state machine that asks for episodes and processes their readings. It holds no device or clock."""

    @property
    def title(self) -> str:
        """Names the episode that it has asked for."""

    @property
    def set_up(self) -> str:
        """What the operator should arrange on the table for that episode."""

    @property
    def hint(self) -> str:
        """What the operator can do while the episode runs."""

    @property
    def status(self) -> SessionStatus | None:
        """What the console shows. None for a session that has no console."""

    @property
    def store(self) -> EpisodeStore | None:
        """Where its episodes go. None for a session that records none."""

    def step(self, readings: Readings) -> SessionOutput | None:
        """Processes one turn's readings. None ends the run."""

    def handle(self, key: Key) -> str | None:
        """Acts on `keep`, `redo`, `success`, `failure` or a key that its status offers, or says why not."""

    def interrupt(self, fault: Fault) -> None:
        """The arm has stopped in the middle of an episode."""

    def close(self) -> None:
        """Saves or sets aside anything unfinished."""
