"""From a RealSense's timestamps to the host's clock."""

from collections import deque

from robot_stack.core.clock import Clock, from_unix, to_ns
from robot_stack.robot.messages import FrameClock

_OLDEST_NS = to_ns(0.5)
_NEWEST_NS = to_ns(-0.005)
"""A frame's age at arrival is believed between these two."""
_WINDOW_FRAMES = 300


class Stamper:
    """Stamps never go back, and never pass the frame's arrival, whatever the camera's clock does.

    A clock that is the host's is believed while it is plausible. Any other is tied to the host's by the
    quickest delivery of late, which leaves out a constant delay that `calibrate latency` measures.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._domain: FrameClock | None = None
        self._offsets_ns: deque[int] = deque(maxlen=_WINDOW_FRAMES)
        self._last_ns: int | None = None

    def stamp(self, device_ms: float, domain: FrameClock) -> int:
        """Call it as the frame arrives."""
        arrival_ns, device_ns = self._clock.now_ns(), to_ns(device_ms / 1000)
        offset_ns = arrival_ns - device_ns
        if domain != self._domain or abs(offset_ns - min(self._offsets_ns)) > _OLDEST_NS:  # It has jumped.
            self._domain = domain
            self._offsets_ns.clear()
        self._offsets_ns.append(offset_ns)
        stamp_ns = from_unix(self._clock, device_ms / 1000)
        if domain == "hardware_clock" or not _NEWEST_NS <= arrival_ns - stamp_ns <= _OLDEST_NS:
            stamp_ns = device_ns + min(self._offsets_ns)
        stamp_ns = min(stamp_ns, arrival_ns)
        self._last_ns = stamp_ns if self._last_ns is None else max(stamp_ns, self._last_ns + 1)
        return self._last_ns
