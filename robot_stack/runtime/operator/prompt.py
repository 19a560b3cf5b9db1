"""The steps that a sequencer's script is made of. Each is a generator that yields once a tick."""

from collections.abc import Callable, Generator, Iterator
from typing import TypeAlias

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus
from robot_stack.robot.operator_input import Key

Steps: TypeAlias = Iterator[None]

_ANSWER_TIMEOUT_S = 5
_MOTION_TIMEOUT_S = 300
"""The arm's own timeouts come first."""
_ALIVE_NS = to_ns(0.2)


class InterruptionError(Exception):
    """The arm has stopped, or would not move. The script starts its preparations again."""


class Crew:
    """Talks to the arm and to the operator. With `auto` there is no operator, and every answer is yes."""

    def __init__(self, listener: Listener, *, auto: bool) -> None:
        self._listener, self.auto = listener, auto
        self.now_ns, self.arm = 0, ArmStatus()
        self.question: str | None = None
        self.choices: tuple[Key, ...] = ()
        self.complaint = ""
        """Until the next answer."""
        self._answer: Key | None = None
        self._outbox: list[ArmCommand] = []
        self._last_id = self._alive_ns = 0

    def take_orders(self) -> list[ArmCommand]:
        """Those that are due to be sent. Among them is a regular sign of life."""
        if self.now_ns - self._alive_ns >= _ALIVE_NS:
            self._alive_ns = self.now_ns
            self.send(ArmCommand(action="alive"))
        orders, self._outbox = self._outbox, []
        return orders

    def send(self, order: ArmCommand) -> int:
        self._last_id += 1
        self._outbox.append(order.model_copy(update={"id": self._last_id}))
        return self._last_id

    def say(self, message: str, *, is_record: bool = False) -> None:
        self._listener(Progress(0, 0, message, needs_operator=True, is_record=is_record))

    def complain(self, message: str) -> None:
        """With nobody there to fix it, a problem ends the run."""
        if self.auto:
            raise RobotStackError(message)
        self.complaint = message
        self.say(message)

    def answer(self, key: Key) -> bool:
        """Whether this key answers the open question."""
        if self.question is None or self._answer is not None or key not in self.choices:
            return False
        self._answer, self.complaint = key, ""
        return True

    def ask(
        self, question: str, *others: Key, despite_fault: bool = False, moot: Callable[[], bool] = bool
    ) -> Generator[None, None, Key]:
        """Waits for `start`, or one of the other keys. Keys that came before the question do not count.

        It is `moot` once a service has done what it asks about, and then the preparations start again.
        """
        if self.auto:
            return "start"
        self.say(question)
        self.question, self.choices, self._answer = question, ("start", *others), None
        try:
            while self._answer is None:
                yield
                if moot() or (self.arm.fault and not despite_fault):
                    raise InterruptionError
            return self._answer
        finally:
            self.question = None

    def wait(self, done: Callable[[], object], timeout_s: float) -> Generator[None, None, bool]:
        deadline_ns = self.now_ns + to_ns(timeout_s)
        while not done():
            if self.now_ns >= deadline_ns:
                return False
            yield
        return True

    def pause(self, duration_s: float) -> Steps:
        yield from self.wait(lambda: False, duration_s)

    def request(self, order: ArmCommand) -> Generator[None, None, str | None]:
        """Gives the arm's refusal, if it has one."""
        sent = self.send(order)
        if not (yield from self.wait(lambda: self.arm.answered >= sent, _ANSWER_TIMEOUT_S)):
            raise RobotStackError("The arm's node does not answer; see its log.")
        return self.arm.refusal

    def carry_out(self, order: ArmCommand) -> Steps:
        """Until the arm holds, or follows."""
        yield from self.settle()
        if (refusal := (yield from self.request(order))) and not self.arm.fault:
            self.complain(refusal)
        yield from self.settle()
        if refusal or self.arm.fault:
            raise InterruptionError

    def settle(self) -> Steps:
        def settled() -> bool:
            return self.arm.phase not in ("enabling", "moving", "engaging")

        if not (yield from self.wait(settled, _MOTION_TIMEOUT_S)):
            raise RobotStackError(
                f"The arm has been {self.arm.phase} for {_MOTION_TIMEOUT_S} s; see its log."
            )
