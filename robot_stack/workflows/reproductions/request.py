"""What `reproduce` asks of any study, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import Any

from robot_stack.analysis.report.tables import ReportTable
from robot_stack.core.progress import Progress
from robot_stack.core.workers import Workers
from robot_stack.workflows.demo import OpenProgress

Job = Callable[[], None]


@dataclass(frozen=True)
class Request:
    name: str
    out: Path
    seeds: Sequence[int]
    steps: int | None
    workers: Workers
    progress: OpenProgress


@dataclass(frozen=True)
class Written:
    """A study has written NAME.md, NAME.png and NAME.json."""

    content: dict[str, Any]
    """Of the JSON file."""
    tables: Sequence[ReportTable]
    """Those to print."""


def run_jobs(title: str, due: Sequence[Job], request: Request) -> None:
    if due:
        with request.progress(title) as listener:
            listener(Progress(0, len(due)))
            for done, _ in enumerate(request.workers.map(methodcaller("__call__"), due), 1):
                listener(Progress(done, len(due)))
