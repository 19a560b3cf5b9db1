"""How long jobs say where they are, without knowing who listens."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    message: str = ""
    needs_operator: bool = False
    """The job waits for an answer to this message, so it must stay on the screen."""


Listener = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The listener for callers that show nothing."""
