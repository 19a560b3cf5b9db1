"""How long jobs say where they are, without knowing who listens."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    """0 for a message that says nothing of how far the job is."""
    message: str = ""
    needs_operator: bool = False
    """The operator must read this message, so it stays on the screen."""
    is_record: bool = False
    """It says what became of an episode. A command that is about the episodes keeps it on the screen."""


Listener = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The listener for callers that show nothing."""
