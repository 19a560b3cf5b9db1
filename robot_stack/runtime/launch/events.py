"""What a process of a run tells the command that supervises it: its progress, and why it gave up."""

import functools
import os
import sys
from contextlib import suppress
from typing import TextIO

from robot_stack.core.errors import InputError, RobotStackError, describe
from robot_stack.core.progress import Progress
from robot_stack.core.records import Record

PIPE_VARIABLE = "_ROBOT_STACK_EVENTS"
"""Holds the number of the file descriptor that leads to the supervisor. `ros2 launch` sets none."""


class Failure(Record):
    message: str
    is_bad_input: bool

    @classmethod
    def of(cls, error: RobotStackError | OSError) -> "Failure":
        return cls(message=describe(error), is_bad_input=isinstance(error, InputError))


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
    _send(ProcessEvent(failure=Failure.of(error)))
    print(f"Error: {describe(error)}", file=sys.stderr, flush=True)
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
