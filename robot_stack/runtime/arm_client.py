"""The sequencer's side of the arm's node: it sends commands, and waits for their results."""

from collections.abc import Generator

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus
from robot_stack.runtime.coroutines import Steps, Timer

_ANSWER_TIMEOUT_S = 5
_MOTION_TIMEOUT_S = 300
"""The arm's own timeouts come first."""
_HEARTBEAT_NS = to_ns(0.03)
"""Shorter than any `command_timeout_s`, after which a move home pauses."""


class ArmClient:
    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self.status = ArmStatus()
        self._outbox: list[ArmCommand] = []
        self._last_id = self._heartbeat_ns = 0

    def pop_commands(self) -> list[ArmCommand]:
        """The commands that are due to be sent, with a regular heartbeat among them."""
        if self._timer.now_ns - self._heartbeat_ns >= _HEARTBEAT_NS:
            self._heartbeat_ns = self._timer.now_ns
            self.send(ArmCommand(action="heartbeat"))
        commands, self._outbox = self._outbox, []
        return commands

    def send(self, command: ArmCommand) -> int:
        self._last_id += 1
        self._outbox.append(command.model_copy(update={"id": self._last_id}))
        return self._last_id

    def call(self, command: ArmCommand) -> Generator[None, None, str | None]:
        """Sends a command and waits for the answer. Gives the arm's reason if it refuses."""
        sent = self.send(command)
        if not (yield from self._timer.wait(lambda: self.status.answered >= sent, _ANSWER_TIMEOUT_S)):
            raise RobotStackError("The arm's node does not answer; see its log.")
        return self.status.refusal

    def settle(self) -> Steps:
        """Waits until the arm is off, holds or follows."""

        def settled() -> bool:
            return self.status.phase not in ("enabling", "moving", "engaging")

        if not (yield from self._timer.wait(settled, _MOTION_TIMEOUT_S)):
            raise RobotStackError(
                f"The arm has been {self.status.phase} for {_MOTION_TIMEOUT_S} s; see its log."
            )
