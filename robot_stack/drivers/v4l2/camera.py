"""A USB camera, read through OpenCV's Video4Linux back end."""

import queue
import threading
from pathlib import Path

import cv2

from robot_stack.core.clock import NS_PER_S, Clock
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import encode_jpeg, from_bgr
from robot_stack.robot.config.camera import DeviceCameraSpec
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.messages import Frame

_STALL_S = 3.0
_BACKLOG_FRAMES = 1000


class V4l2CameraSpec(DeviceCameraSpec):
    path: Path

    @property
    def device(self) -> str:
        return str(self.path)

    def open(self, name: str, context: DeviceContext) -> "V4l2Camera":
        return context.keep(V4l2Camera(open_v4l2(self), self.device, context.clock))


def open_v4l2(spec: V4l2CameraSpec) -> cv2.VideoCapture:
    """Opens a device in exactly the wanted image size, which V4L2 would otherwise change silently."""
    device = cv2.VideoCapture(str(spec.path), cv2.CAP_V4L2)
    if not device.isOpened():
        raise InputError(
            f"{spec.path} does not open as a V4L2 camera; close other programs that use it, "
            "and check that you are in the group `video`."
        )
    device.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # Two raw streams overload USB 2.
    device.set(cv2.CAP_PROP_FRAME_WIDTH, spec.width)
    device.set(cv2.CAP_PROP_FRAME_HEIGHT, spec.height)
    device.set(cv2.CAP_PROP_FPS, spec.rate_hz)
    width, height = int(device.get(cv2.CAP_PROP_FRAME_WIDTH)), int(device.get(cv2.CAP_PROP_FRAME_HEIGHT))
    if (width, height) != (spec.width, spec.height):
        device.release()
        raise InputError(
            f"{spec.path} offers {width}x{height}, not {spec.width}x{spec.height}; set that in the rig file."
        )
    return device


class V4l2Camera:
    """Reads an open device on a thread, so that no frame waits for a tick.

    A frame is stamped when the device hands it over, which is later than its exposure.
    """

    intrinsics = None

    def __init__(self, device: cv2.VideoCapture, name: str, clock: Clock) -> None:
        self._device, self._name, self._clock = device, name, clock
        self._frames: queue.Queue[Frame] = queue.Queue(_BACKLOG_FRAMES)
        self._newest_ns = clock.now_ns()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def capture(self, now_ns: int) -> list[Frame]:
        if self._reader.ident is None:  # Frames from before the first tick would only pile up.
            self._newest_ns = now_ns
            self._reader.start()
        frames = [self._frames.get_nowait() for _ in range(self._frames.qsize())]
        if not frames and (not self._reader.is_alive() or now_ns - self._newest_ns > _STALL_S * NS_PER_S):
            raise RobotStackError(f"The camera {self._name} has stopped sending frames; check its cable.")
        return frames

    def close(self) -> None:
        self._closing.set()
        if self._reader.is_alive():
            self._reader.join(_STALL_S)
        if not self._reader.is_alive():  # Releasing a device in the middle of a read crashes OpenCV.
            self._device.release()

    def _read(self) -> None:
        number = 0
        while not self._closing.is_set() and self._device.grab():
            self._newest_ns = stamp_ns = self._clock.now_ns()
            found, pixels = self._device.retrieve()
            if found and not self._frames.full():  # A frame that is left out shows as a gap in the numbers.
                self._frames.put(Frame(stamp_ns, number, encode_jpeg(from_bgr(pixels)), "arrival"))
            number += 1
