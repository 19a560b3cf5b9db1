"""What a process of a run tells the command that supervises it: its progress, and why it gave up."""

import functools
import os
import signal
import sys
from contextlib import suppress
from typing import Literal, TextIO

from robot_stack.core.errors import InputError, RobotStackError, StoppedError, describe
from robot_stack.core.progress import Progress
from robot_stack.core.records import Record

PIPE_VARIABLE = "_ROBOT_STACK_EVENTS"
"""Holds the number of the file descriptor that leads to the supervisor. `ros2 launch` sets none."""
RUN_OVER_SIGNAL = signal.SIGUSR1
"""Tells a console that has outlived its run to end once no page is open."""


class Failure(Record):
    message: str
    kind: Literal["bad_input", "stopped", "error"]

    @classmethod
    def of(cls, error: RobotStackError | OSError) -> "Failure":
        if isinstance(error, StoppedError):
            return cls(message=str(error), kind="stopped")
        return cls(message=describe(error), kind="bad_input" if isinstance(error, InputError) else "error")

    def as_error(self) -> RobotStackError:
        kinds = {"bad_input": InputError, "stopped": StoppedError, "error": RobotStackError}
        return kinds[self.kind](self.message)


class ProcessEvent(Record):
    """One line of JSON on that pipe."""

    progress: Progress | None = None
    failure: Failure | None = None


def report_progress(progress: Progress) -> None:
    """Passes it to the supervisor, or prints it if there is none."""
    if not _send(ProcessEvent(progress=progress)) and progress.message:
        count = f"[{progress.done}/{progress.total}] " if progress.total else ""
        print(count + progress.message, flush=True)


def report_failure(error: RobotStackError | OSError) -> int:
    """Says why this process gives up, to the supervisor and on standard error, and gives its exit status."""
    _send(ProcessEvent(failure=(failure := Failure.of(error))))
    print("Error: " * (failure.kind != "stopped") + failure.message, file=sys.stderr, flush=True)
    return error.exit_status if isinstance(error, RobotStackError) else 1


@functools.cache
def _pipe() -> TextIO | None:
    descriptor = os.environ.pop(PIPE_VARIABLE, None)
    return os.fdopen(int(descriptor), "w", encoding="utf-8", errors="replace") if descriptor else None


def _send(event: ProcessEvent) -> bool:
    if pipe := _pipe():
        with suppress(BrokenPipeError):  # The supervisor was killed, and this process is about to follow.
            print(event.model_dump_json(), file=pipe, flush=True)
    return pipe is not None
