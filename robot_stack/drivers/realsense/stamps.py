"""Converts a RealSense's timestamps to the host's monotonic clock."""

from collections import deque

from robot_stack.core.clock import Clock, from_unix, to_ns
from robot_stack.robot.messages import FrameClock

_MAX_AGE_NS = to_ns(0.5)
_MIN_AGE_NS = to_ns(-0.005)
"""A timestamp is plausible if the frame's age at arrival is from `_MIN_AGE_NS` to `_MAX_AGE_NS`."""
_WINDOW_FRAMES = 300


class TimestampMapper:
    """Gives each frame a stamp that is after the previous one's and not after its arrival.

    Timestamps in the host's time domain are used while they are plausible. Otherwise the offset between the
    clocks is the minimum of (arrival - timestamp) over recent frames. That leaves a constant delay, which
    `calibrate latency` measures.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._domain: FrameClock | None = None
        self._offsets_ns: deque[int] = deque(maxlen=_WINDOW_FRAMES)
        self._last_ns: int | None = None

    def stamp(self, device_ms: float, domain: FrameClock) -> int:
        """Returns a frame's time on the host's clock, in nanoseconds.

        Call it as soon as the frame arrives.
        """
        arrival_ns, device_ns = self._clock.now_ns(), to_ns(device_ms / 1000)
        offset_ns = arrival_ns - device_ns
        if domain != self._domain or abs(offset_ns - min(self._offsets_ns)) > _MAX_AGE_NS:  # A clock jump.
            self._domain = domain
            self._offsets_ns.clear()
        self._offsets_ns.append(offset_ns)
        stamp_ns = from_unix(self._clock, device_ms / 1000)
        if domain == "hardware_clock" or not _MIN_AGE_NS <= arrival_ns - stamp_ns <= _MAX_AGE_NS:
            stamp_ns = device_ns + min(self._offsets_ns)
        stamp_ns = min(stamp_ns, arrival_ns)
        self._last_ns = stamp_ns if self._last_ns is None else max(stamp_ns, self._last_ns + 1)
        return self._last_ns
