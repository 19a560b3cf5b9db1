"""piper_sdk on one CAN interface, with workarounds for its known faults.

The SDK's own threads are never started. They swallow errors, spin on a dead port and outlive a disconnect,
and its getters change under a reader. Instead, the caller's thread passes it one frame at a time.
"""

import itertools
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import can
from piper_sdk import C_PiperInterface_V2, LogLevel

from robot_stack.core.clock import Clock, from_unix, to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.error_frames import ErrorFrames
from robot_stack.drivers.piper.other_sender import OtherSenderDetector
from robot_stack.drivers.piper.port import BITRATE, Port
from robot_stack.robot.arm_messages import LinkError, SendError

_MAX_FRAMES_PER_READ = 2000
"""Bounds one call of `receive`, so that a flooded bus cannot stall the control loop."""
_REOPEN_NS = to_ns(1)
_connection_ids = itertools.count()


class CanLink:
    def __init__(self, port: Port, clock: Clock) -> None:
        self.name, self._clock = port.name, clock
        self.counts: Counter[int] = Counter()
        """How many frames have come with each id."""
        self.payloads: dict[int, bytearray] = {}
        """The latest data of each id in `ids.SAMPLED`."""
        self.moved_ns: int | None = None
        """When a frame last came on one of `ids.MOVED`."""
        self.error: str | None = None
        """Why the latest read failed."""
        self._error_frames = ErrorFrames()
        self._send_lock = threading.Lock()
        self._reopen_ns = 0
        port.check()
        with ExitStack() as stack:
            stack.enter_context(port.claim())
            # The SDK caches one object per name, with its old feedback, so each name is made unique.
            self.sdk = C_PiperInterface_V2(
                f"{port.name}#{next(_connection_ids)}",
                judge_flag=False,
                can_auto_init=False,
                logger_level=LogLevel.SILENT,
            )
            with suppress(ConnectionError):
                self.sdk.CreateCanBus(port.channel, bustype=port.back_end, expected_bitrate=BITRATE)
            self._bus = self.sdk.GetCanBus()
            if self._bus is None or self._bus.recv_bus is None:
                raise RobotStackError(f"{port.name} does not open; run `robot-stack doctor`.")
            stack.callback(self._bus.Close)
            self._bus.SendCanMessage = self._send
            self.other_sender = OtherSenderDetector(stack.enter_context(closing(port.open_tx_counter())))
            self._resources = stack.pop_all()

    @property
    def error_frames(self) -> str | None:
        """Describes the recent CAN error frames, if there were any."""
        return self._error_frames.describe(self._clock.now_ns())

    @property
    def trouble(self) -> str | None:
        """What the adapter has lately said to be wrong."""
        return self.error or self.error_frames

    @property
    def replug_advice(self) -> str:
        return f"replug the adapter, and bring the link up with `sudo scripts/can-up {self.name}=USB_PORT`"

    def receive(self) -> Iterator[tuple[can.Message, int]]:
        """Passes each waiting frame to the SDK, then yields it with its timestamp. It never blocks."""
        for _ in range(_MAX_FRAMES_PER_READ):
            if (frame := self._next()) is None:
                break
            identifier = frame.arbitration_id
            if frame.is_error_frame:
                self._error_frames.add(identifier, self._clock.now_ns())
            if frame.is_error_frame or frame.is_remote_frame or frame.is_extended_id:
                continue
            self.counts[identifier] += 1
            if identifier in ids.SAMPLED and len(frame.data) == 8:
                self.payloads[identifier] = frame.data
            elif identifier in ids.READ and (len(frame.data) == 8 or identifier == ids.FIRMWARE):
                self.sdk.ParseCANFrame(frame)
                yield frame, min(from_unix(self._clock, frame.timestamp), self._clock.now_ns())
            elif identifier in ids.MOVED:
                self.moved_ns = self._clock.now_ns()
        self.other_sender.poll(self._clock.now_ns())

    @contextmanager
    def sending(self) -> Iterator[Any]:
        """Yields the SDK under a lock, because it builds every outgoing frame in one shared buffer."""
        if not self._send_lock.acquire(timeout=1):
            raise LinkError(f"another thread kept {self.name} busy")
        try:
            yield self.sdk
        finally:
            self._send_lock.release()

    def close(self) -> None:
        self._resources.close()

    def _next(self) -> can.Message | None:
        try:
            if self.error and self._clock.now_ns() >= self._reopen_ns:  # A replugged adapter is a new device.
                self._reopen_ns = self._clock.now_ns() + _REOPEN_NS
                self._bus.Close()
                self._bus.Init()
            if self._bus.recv_bus is None:
                return None
            frame: can.Message | None = self._bus.recv_bus.recv(0)
        except (can.CanError, OSError) as error:
            self.error = f"{self.name}: {error}"
            return None
        self.error = None
        return frame

    def _send(self, identifier: int, data: Any) -> Any:
        """Replaces the SDK's send, which hides why it failed and continues with the other joints."""
        if identifier not in ids.SENT:
            raise LinkError(f"the frame {identifier:#x} could drop or reconfigure the arm, and was not sent")
        try:
            if self._bus.send_bus is None:
                raise can.CanOperationError(self.error or "it is closed")
            frame = can.Message(arbitration_id=identifier, data=data, is_extended_id=False)
            self._bus.send_bus.send(frame, timeout=0)
        except (can.CanError, OSError) as error:
            details = "; ".join(filter(None, [str(error), self.error_frames]))
            raise SendError(
                f"{self.name} accepts no more frames ({details}); check the arm's power and its CAN cable, "
                f"or else {self.replug_advice}"
            ) from None
        self.other_sender.note_own_frame()
        return self._bus.CAN_STATUS.SEND_MESSAGE_SUCCESS
