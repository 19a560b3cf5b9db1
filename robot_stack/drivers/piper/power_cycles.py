"""Infers from an arm's feedback that it was switched off and on. The arm itself does not report that."""

from typing import Any

from robot_stack.core.clock import to_ns
from robot_stack.drivers.piper import health, ids

_MIN_SILENCE_NS = to_ns(0.5)


class PowerCycleCounter:
    """Counts the silences that an arm entered enabled, and left in standby with every motor off.

    A pulled cable leaves the arm as it was. An arm that was already in standby with its motors off looks the
    same after either, so that is not counted.
    """

    def __init__(self, sdk: Any) -> None:
        self.count = 0
        self._sdk = sdk
        self._was_enabled = False
        self._silent_after_ns: int | None = None
        self._last_ns: int | None = None

    def update(self, new_stamps_ns: list[int], received_ns: dict[int, int]) -> None:
        """Takes the stamps of the new joint samples, and when each CAN id was last received."""
        for stamp_ns in new_stamps_ns:
            if self._last_ns is not None and stamp_ns - self._last_ns >= _MIN_SILENCE_NS:
                self._silent_after_ns = self._last_ns
            self._last_ns = stamp_ns
        if self._silent_after_ns is not None:
            if min(received_ns[each] for each in (ids.STATUS, *ids.MOTORS)) < (
                self._silent_after_ns + _MIN_SILENCE_NS
            ):
                return  # Some of what the SDK holds is still from before the silence.
            self.count += self._was_enabled and health.is_as_switched_on(self._sdk)
            self._silent_after_ns = None
        if new_stamps_ns:
            self._was_enabled = not health.is_as_switched_on(self._sdk)
