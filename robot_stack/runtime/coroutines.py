"""Waiting inside a loop that may never block. Each wait is a generator that yields once a turn."""

from collections.abc import Callable, Generator
from typing import TypeAlias

from robot_stack.core.clock import to_ns

Steps: TypeAlias = Generator[None, None, None]


class InterruptionError(Exception):
    """The arm has stopped, or would not move. The sequencer starts its preparations again."""


class Timer:
    def __init__(self) -> None:
        self.now_ns = 0
        """The loop sets this at the start of each turn."""

    def wait(self, done: Callable[[], object], timeout_s: float) -> Generator[None, None, bool]:
        """Waits until `done`, and gives False if the time ran out first."""
        deadline_ns = self.now_ns + to_ns(timeout_s)
        while not done():
            if self.now_ns >= deadline_ns:
                return False
            yield
        return True

    def pause(self, duration_s: float) -> Steps:
        yield from self.wait(lambda: False, duration_s)
