"""Counts the error frames with which SocketCAN reports trouble on a bus."""

from robot_stack.core.clock import to_ns

_CLASSES = {
    0x001: "a transmit timeout",
    0x004: "a controller error",
    0x008: "corrupted frames",
    0x010: "a wiring fault",
    0x020: "no acknowledgement",
    0x040: "bus-off",
}
"""By their bit in an error frame's id, from linux/can/error.h."""
_RECENT_NS = to_ns(5)


class ErrorFrames:
    """The latest run of error frames. It is forgotten after five seconds without one."""

    def __init__(self) -> None:
        self._count = self._classes = self._last_ns = 0

    def add(self, identifier: int, now_ns: int) -> None:
        if now_ns - self._last_ns > _RECENT_NS:
            self._count = self._classes = 0
        self._count, self._classes, self._last_ns = self._count + 1, self._classes | identifier, now_ns

    def describe(self, now_ns: int) -> str | None:
        """Such as "12 CAN error frames: no acknowledgement". None if there were none lately."""
        if not self._count or now_ns - self._last_ns > _RECENT_NS:
            return None
        classes = ", ".join(text for bit, text in _CLASSES.items() if self._classes & bit)
        return f"{self._count} CAN error frame{'s' * (self._count > 1)}" + (f": {classes}" if classes else "")
