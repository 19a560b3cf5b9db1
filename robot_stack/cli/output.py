"""Results go to standard output; progress goes to standard error. Users' text is never read as markup."""

import json
import re
import shlex
import textwrap
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from robot_stack.core.progress import Listener, Progress

if TYPE_CHECKING:  # rich is imported on first use, so that --help stays quick.
    from rich.console import Console

_LINES_WITHOUT_TERMINAL = 4
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _console(*, stderr: bool) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(content: Mapping[str, Any], *, dense: bool = False) -> None:
    print(json.dumps(content, indent=None if dense else 2))


def plain(value: object) -> str:
    """The value as text, with terminal control characters replaced by spaces."""
    return _CONTROL.sub(" ", str(value))


def paragraph(text: str) -> str:
    """The text, wrapped on a terminal and left as one line in a file."""
    console = _console(stderr=False)
    if not console.is_terminal:
        return plain(text)
    return textwrap.fill(plain(text), min(console.width, 100), subsequent_indent="  ")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def print_long_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints a table without wrapping its rows, and stays fast for any number of them."""
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join(plain("   ".join(map(str.ljust, line, widths))).rstrip() for line in lines))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.table import Column, Table

    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(plain, row))
    _console(stderr=False).print(table)


def print_finding(status: str, check: str, message: str) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    row = Table.grid(
        Column(width=8), Column(width=24, overflow="fold"), Column(overflow="fold"), padding=(0, 1)
    )
    colour = {"ok": "green", "warning": "yellow"}.get(status, "bold red")
    row.add_row(Text(status, colour), Text(check), Text(message))
    console = _console(stderr=False)
    if console.is_terminal:
        console.print(row)
    else:
        print(f"{status:8} {check:24} {message}", flush=True)


def command(*words: object) -> str:
    """A command that the user can paste into a shell."""
    return shlex.join(["robot-stack", *map(str, words)])


def say(message: str) -> None:
    _console(stderr=True).print(message, soft_wrap=True)


def narrate(message: str) -> None:
    """Like `say`, for prose: a terminal breaks it between words."""
    console = _console(stderr=True)
    console.print(message, soft_wrap=not console.is_terminal, width=min(console.width, 100))


@contextmanager
def stage(title: str, *, records: bool = False) -> Iterator[Listener]:
    """A progress bar on a terminal, and a few plain lines in a log."""
    from rich import progress
    from rich.table import Column

    console = _console(stderr=True)
    started = time.monotonic()
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn(
            "{task.fields[news]}", style="dim", markup=False, table_column=Column(no_wrap=True, ratio=1)
        ),
        console=console,
        transient=True,
        expand=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    task = bar.add_task(title, total=None, news="")
    shown = 0

    def listen(update: Progress) -> None:
        nonlocal shown
        if update.needs_operator:
            bar.stop()  # It would draw over what the operator types.
            say(update.message)
        elif update.is_record:
            if records:
                console.print(update.message, soft_wrap=True)
        elif console.is_terminal:
            bar.update(task, completed=update.done, total=update.total or None, news=update.message)
        elif 0 < update.done < update.total and update.done * _LINES_WITHOUT_TERMINAL // update.total > shown:
            shown = update.done * _LINES_WITHOUT_TERMINAL // update.total
            say(f"  {title}: {update.done}/{update.total}")

    try:
        with bar:
            yield listen
    except KeyboardInterrupt as stop:  # Work that does not resume so simply gives it a message.
        saved = str(stop) or "What was finished is safe; run the command again for the rest."
        say(f"{title}: stopped. {saved}")
        raise
    say(f"{title}: done in {time.monotonic() - started:.0f} s")
