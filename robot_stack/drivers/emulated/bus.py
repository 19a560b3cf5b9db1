"""A python-can back end whose far end is an emulated arm in this process."""

import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import can

from robot_stack.core.clock import NS_PER_S, Clock, to_ns
from robot_stack.drivers.piper.port import Port

CanFrame = tuple[int, bytes]

_BACKLOG_NS = to_ns(0.1)
"""A socket's buffer holds about this long a stretch of a PIPER's frames. Older ones are dropped."""
_IDLE_S = 0.001


class EmulatedCounter:
    """The interface's `tx_packets`."""

    def __init__(self) -> None:
        self.count = 0

    def read(self) -> int:
        return self.count

    def close(self) -> None:
        """It holds no file."""


class CanDevice(ABC):
    """An emulated device on a CAN bus.

    It generates the frames that are due when it is read, so it needs no thread and runs on any clock.
    """

    attached: ClassVar["WeakValueDictionary[str, CanDevice]"] = WeakValueDictionary()

    def __init__(self, name: str, clock: Clock, rate_hz: float) -> None:
        self.tx_packets = EmulatedCounter()
        self.port = Port(name, f"emulator_{uuid.uuid4().hex}", self.tx_packets)
        self.queued = 0
        """The host's frames that `tx_packets` has yet to count, as if they were in the transmit queue."""
        self.attached[self.port.channel] = self
        self._clock, self._period_ns = clock, to_ns(1 / rate_hz)
        self._due_ns = clock.now_ns()
        self._outgoing: deque[can.Message] = deque()

    def check_adapter(self) -> None:  # noqa: B027 (optional)
        """Raises as SocketCAN does once the adapter is gone."""

    def on_host_frame(self, frame: can.Message) -> None:  # noqa: B027 (optional)
        """Handles a frame that the host has sent."""

    @abstractmethod
    def cycle(self) -> Iterator[CanFrame]:
        """Yields the frames that the device sends in one period."""

    def receive(self) -> can.Message | None:
        if not self._outgoing:
            self.check_adapter()
            now_ns, unix_ns = self._clock.now_ns(), self._clock.unix_ns()
            self._due_ns = max(self._due_ns, now_ns - _BACKLOG_NS)
            while self._due_ns <= now_ns:
                for frame in self.cycle():
                    self.emit(frame, unix_ns - (now_ns - self._due_ns))
                self._due_ns += self._period_ns
                self.tx_packets.count, self.queued = self.tx_packets.count + self.queued, 0
        return self._outgoing.popleft() if self._outgoing else None

    def emit(self, frame: CanFrame, unix_ns: int | None = None) -> None:
        identifier, data = frame
        unix_s = (self._clock.unix_ns() if unix_ns is None else unix_ns) / NS_PER_S
        self._outgoing.append(can.Message(unix_s, identifier, is_extended_id=False, data=data))

    def emit_error(self, error_class: int) -> None:
        self.emit((error_class, bytes(8)))
        self._outgoing[-1].is_error_frame = True


class EmulatedBus(can.BusABC):
    """Like SocketCAN as piper_sdk opens it, it never echoes the host's own frames."""

    def __init__(self, channel: str, **options: Any) -> None:
        device = CanDevice.attached.get(channel)
        if device is None:
            raise can.CanInitializationError(f"nothing is emulated on {channel}")
        device.check_adapter()
        self._device = device
        super().__init__(channel)

    def send(self, msg: can.Message, timeout: float | None = None) -> None:
        self._device.check_adapter()
        self._device.on_host_frame(msg)
        self._device.queued += 1

    def _recv_internal(self, timeout: float | None) -> tuple[can.Message | None, bool]:
        frame = self._device.receive()
        if frame is None and timeout != 0:
            time.sleep(_IDLE_S)
        return frame, True
