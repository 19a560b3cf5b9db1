"""How a node hears that it should stop."""

import signal
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Interrupts a node that is still starting. Once `deferred`, the node stops at its next wait instead.

    An episode that is being committed is thus finished first.
    """

    def __init__(self) -> None:
        self.requested = False
        self.deferred = False
        for number in _SIGNALS:
            signal.signal(number, self._hear)

    def check(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    def ignore_signals(self) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        first, self.requested = not self.requested, True
        if first and not self.deferred:
            raise KeyboardInterrupt
