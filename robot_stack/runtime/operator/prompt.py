"""The questions that the sequencer asks the operator, and their answers."""

from collections.abc import Callable, Generator

from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress
from robot_stack.robot.operator_input import Key
from robot_stack.runtime.coroutines import InterruptionError
from robot_stack.runtime.operator.status import Question

WORDING: dict[Question, str] = {
    "clear_fault": "Fix the cause, then press Enter to clear the fault.",
    "enable": "Press Enter to enable the arm. It will hold the pose that it is in.",
    "check_angles": (
        "Stand clear, and be ready to stop the arm. Enter opens the gripper and moves the arm home, where "
        "the cameras check it. Or park or support the arm, and switch it off and on."
    ),
    "power_cycle": "Park or support the arm, as it falls without power. Then switch it off and on.",
    "move_to_start": "Stand clear. Enter opens the gripper and moves the arm to its start.",
    "start": "Stand clear, then press Enter to start.",
    "park": "The run is over. The arm falls without power, so p parks it. Enter leaves it as it is.",
}


class OperatorPrompt:
    """Asks the operator one question at a time. With `auto`, every question is answered `start`."""

    def __init__(self, listener: Listener, *, auto: bool) -> None:
        self._listener, self._auto = listener, auto
        self.question: Question | None = None
        self.text = ""
        self.choices: tuple[Key, ...] = ()
        self.problem = ""
        """Why the last answer had no effect. It stays until the next answer."""
        self._answer: Key | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether a question is open, and has no answer yet."""
        return self.question is not None and self._answer is None

    def say(self, message: str, *, is_record: bool = False) -> None:
        self._listener(Progress(0, 0, message, needs_operator=True, is_record=is_record))

    def report_problem(self, message: str) -> None:
        """Tells the operator what to fix. With nobody there to fix it, the problem ends the run."""
        if self._auto:
            raise RobotStackError(message)
        self.problem = message
        self.say(message)

    def answer(self, key: Key) -> bool:
        """Answers the open question with `key`. Returns whether the key was accepted."""
        if self._answer is not None or key not in self.choices:
            return False
        self._answer, self.problem = key, ""
        return True

    def ask(
        self,
        question: Question,
        *others: Key,
        cancel: Callable[[], object] = bool,
        preface: str = "",
        text: str = "",
    ) -> Generator[None, None, Key]:
        """Yields until the operator presses `start` or one of `others`, and returns that key.

        Keys pressed before the question do not count. Raises `InterruptionError` once `cancel()` is true, for
        example when a ROS service has already done what the question asks.
        """
        if self._auto:
            return "start"
        self.question, self.text, self.choices = question, text or WORDING[question], ("start", *others)
        self._answer = None
        self.say(preface + self.text)
        try:
            while self._answer is None:
                yield
                if cancel():
                    raise InterruptionError
            return self._answer
        finally:
            self.question, self.text, self.choices = None, "", ()
