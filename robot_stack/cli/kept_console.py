"""Keeps the console of an attended run open after the run, for a person at a terminal."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import typer

from robot_stack.cli import output
from robot_stack.core.errors import RobotStackError
from robot_stack.runtime.launch.events import report_failure
from robot_stack.runtime.launch.supervisor import KeptConsole


@contextmanager
def kept_console() -> Iterator[KeptConsole | None]:
    """Runs a command's body, which prints its results, and then waits until the console's pages are closed.

    If the command's input or output is not a terminal, it yields None, so a program is never kept waiting.
    """
    if not all(map(os.isatty, (0, 1, 2))):
        yield None
        return
    with closing(KeptConsole()) as kept:
        status = 0
        try:
            yield kept
        except RobotStackError as error:
            status = report_failure(error)
        with suppress(KeyboardInterrupt):
            kept.wait(lambda progress: output.say(progress.message))
    raise typer.Exit(status)
