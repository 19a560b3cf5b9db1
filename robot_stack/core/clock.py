"""Clocks and pacing. Stamps are integer nanoseconds and never go back."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

ClockDomain = Literal["simulated", "host"]

NS_PER_S = 1_000_000_000


def to_ns(seconds: float) -> int:
    return round(seconds * NS_PER_S)


def unix_offset_ns() -> int:
    """What to add to the host's monotonic clock for it to read as Unix time now."""
    return time.time_ns() - time.monotonic_ns()


class Clock(Protocol):
    def now_ns(self) -> int: ...

    def unix_ns(self) -> int:
        """The time of day, in which devices stamp their data. It may jump."""

    def sleep_until(self, stamp_ns: int) -> None: ...


def from_unix(clock: Clock, unix_s: float) -> int:
    """The stamp of a recent moment that is given as a time of day."""
    return to_ns(unix_s) - clock.unix_ns() + clock.now_ns()


class SimulatedClock:
    """Starts at zero, and moves only when someone sleeps."""

    def __init__(self) -> None:
        self._now_ns = 0

    def now_ns(self) -> int:
        return self._now_ns

    def unix_ns(self) -> int:
        return self._now_ns

    def sleep_until(self, stamp_ns: int) -> None:
        self._now_ns = max(self._now_ns, stamp_ns)


class HostClock:
    """The host's monotonic clock. Processes that share an offset read the same time."""

    def __init__(self, offset_ns: int) -> None:
        self._offset_ns = offset_ns

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._offset_ns

    def unix_ns(self) -> int:
        return time.time_ns()

    def sleep_until(self, stamp_ns: int) -> None:
        time.sleep(max(0, stamp_ns - self.now_ns()) / NS_PER_S)


def beats(clock: Clock, rate_hz: float) -> Iterator[int]:
    """Waits for each instant of a steady rate. After a stall it goes on from there, without a burst."""
    period_ns, due_ns = to_ns(1 / rate_hz), clock.now_ns()
    while True:
        clock.sleep_until(due_ns)
        yield clock.now_ns()
        due_ns = max(due_ns + period_ns, clock.now_ns())


@dataclass(frozen=True)
class Pacing:
    """How the parts of a run keep time: each at its own rate, or all together in lock-step."""

    tick_hz: float | None = None
    """In lock-step, every part works once a tick. None if each part runs freely."""
    inference_delay_s: float | None = None
    """In lock-step, the time that a call of the policy is taken to last. None if it takes its real time."""

    def rate_hz(self, own_hz: float) -> float:
        """The rate of a loop that would run at `own_hz` by itself."""
        return self.tick_hz or own_hz
