"""A RealSense camera that is read on a thread, and reconnects by its serial number after a stall."""

import queue
import random
import threading
import time
from contextlib import suppress

from robot_stack.core.clock import Clock
from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import encode_depth, encode_jpeg
from robot_stack.drivers.realsense.devices import CameraBusyError, Connect, find_device
from robot_stack.drivers.realsense.spec import RealSenseSpec
from robot_stack.drivers.realsense.stamps import TimestampMapper
from robot_stack.drivers.realsense.stream import RawFrame, Stream
from robot_stack.robot.messages import Frame

STALL_S = 1.5
_FIRST_FRAME_S = 5.0
_READ_S = 0.1
_RETRY_S = 0.5
_OPEN_ATTEMPTS = 6
_SETTLING_FRAMES = 5
"""The first frames of a connection are dropped, as they were exposed with the previous settings."""
_BACKLOG_FRAMES = 300
_CLOSE_TIMEOUT_S = 3.0


class RealSenseCamera:
    def __init__(self, spec: RealSenseSpec, connect: Connect, clock: Clock) -> None:
        self._spec, self._connect, self._timestamps = spec, connect, TimestampMapper(clock)
        self._stream = self._open()
        self.intrinsics, self.device = self._stream.intrinsics, self._stream.device
        self._frames: queue.Queue[Frame] = queue.Queue(_BACKLOG_FRAMES)
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._last_problem = "it sends no frames"
        self._last_number, self._number_offset = -1, 0
        self._newest_s = time.monotonic()

    def capture(self, now_ns: int) -> list[Frame]:
        if self._reader.ident is None:  # Frames from before anyone asks would only pile up.
            self._newest_s = time.monotonic() + _FIRST_FRAME_S
            self._reader.start()
        frames = [self._frames.get_nowait() for _ in range(self._frames.qsize())]
        # The timeout is checked here, because librealsense can hang the reader thread.
        lost = time.monotonic() - self._newest_s > STALL_S + self._spec.reconnect_s
        if not frames and (lost or not self._reader.is_alive()):
            raise RobotStackError(
                f"The camera {self._spec.serial} did not come back within {self._spec.reconnect_s:g} s "
                f"({self._last_problem}); check its cable, and plug it in again."
            )
        return frames

    def close(self) -> None:
        self._closing.set()
        if self._reader.is_alive():
            self._reader.join(_CLOSE_TIMEOUT_S)
        self._stream.stop()

    def _open(self) -> Stream:
        """Tries a busy camera again. The pauses are random, so that two processes fall out of step."""
        for _ in range(_OPEN_ATTEMPTS - 1):
            with suppress(CameraBusyError):
                return Stream(self._connect(), self._spec, self._timestamps)
            time.sleep(_RETRY_S * random.SystemRandom().uniform(0.5, 1.5))
        return Stream(self._connect(), self._spec, self._timestamps)

    def _read(self) -> None:
        failures = 0
        while not self._closing.is_set():
            failures = 0 if self._read_until_stall() else failures + 1
            self._stream.stop()
            if failures == 1 and not self._closing.is_set():  # A plain restart did not help.
                with suppress(RuntimeError, RobotStackError):
                    find_device(self._connect(), self._spec.serial).handle.hardware_reset()
            self._reconnect()

    def _read_until_stall(self) -> bool:
        """Queues frames until they stop. Returns whether the camera delivered any usable ones."""
        count, deadline_s = 0, time.monotonic() + min(_FIRST_FRAME_S, STALL_S + self._spec.reconnect_s / 4)
        while time.monotonic() < deadline_s and not self._closing.is_set():
            if raw := self._stream.read(_READ_S):
                count, deadline_s = count + 1, time.monotonic() + STALL_S
                # The camera's numbers restart with each connection. Ours continue, with a gap.
                if count == _SETTLING_FRAMES:
                    self._number_offset = max(0, self._last_number + 2 - raw.number)
                if count >= _SETTLING_FRAMES:
                    self._enqueue(raw)
            else:
                self._closing.wait(0.001)
        return count >= _SETTLING_FRAMES

    def _enqueue(self, raw: RawFrame) -> None:
        number = raw.number + self._number_offset
        if number == self._last_number:  # The pipeline repeats an image to pair it with a newer depth.
            return
        self._last_number, self._newest_s = number, time.monotonic()
        depth = None if raw.depth is None else encode_depth(raw.depth)
        with suppress(queue.Full):  # A frame that is left out shows as a gap in the numbers.
            self._frames.put_nowait(Frame(raw.stamp_ns, number, encode_jpeg(raw.image), raw.clock, depth))

    def _reconnect(self) -> None:
        while not self._closing.wait(_RETRY_S):
            try:
                self._stream = Stream(self._connect(), self._spec, self._timestamps)
            except (RuntimeError, RobotStackError) as error:
                self._last_problem = str(error).rsplit(";", 1)[0]
            else:
                self._last_problem = "it sends no frames"
                return
