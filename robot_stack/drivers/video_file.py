"""A video file in the place of a camera."""

import math
from dataclasses import replace
from pathlib import Path

import cv2

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg, from_bgr
from robot_stack.robot.config.camera import CameraSpec
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.messages import Frame
from robot_stack.robot.sim_state import SimHandle


class VideoCameraSpec(CameraSpec):
    path: Path
    """Relative to the rig file."""

    def open(self, name: str, context: DeviceContext) -> "VideoCamera":
        return context.keep(VideoCamera(self.path, context.sim))


class VideoCamera:
    """Plays a video file at its own pace, from the first frame in every episode, and skips no frame."""

    intrinsics = None

    def __init__(self, path: Path, sim: SimHandle) -> None:
        self._path, self._sim = path, sim
        self._episode: int | None = None
        self._video = cv2.VideoCapture()
        self._next: Frame | None = None
        self._rewind(0)

    def capture(self, now_ns: int) -> list[Frame]:
        if (episode := self._sim.state().episode) != self._episode:
            self._episode = episode
            self._rewind(now_ns)
        frames = []
        while (frame := self._next) is not None and frame.stamp_ns <= now_ns:
            self._next = self._read(frame)
            frames.append(replace(frame, more_to_play=self._next is not None))
        return frames

    def close(self) -> None:
        self._video.release()

    def _rewind(self, now_ns: int) -> None:
        self._start_ns = now_ns
        self._video.open(str(self._path), cv2.CAP_FFMPEG)
        self._next = self._read(None)
        if self._next is None:
            raise InputError(f"{self._path} is not a video that OpenCV can read; convert it to MP4.")

    def _read(self, previous: Frame | None) -> Frame | None:
        found, pixels = self._video.read()
        if not found:
            return None
        jpeg = encode_jpeg(from_bgr(pixels))
        position_ns = to_ns(round(self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000, 6))
        if previous is None:
            self._start_ns -= position_ns
            return Frame(self._start_ns + position_ns, 0, jpeg)
        stamp_ns = self._start_ns + position_ns
        if stamp_ns <= previous.stamp_ns:  # The container keeps no times, so go by its nominal rate.
            rate_hz = self._video.get(cv2.CAP_PROP_FPS)
            stamp_ns = previous.stamp_ns + to_ns(1 / (rate_hz if 0 < rate_hz < math.inf else 30))
        return Frame(stamp_ns, previous.number + 1, jpeg)
