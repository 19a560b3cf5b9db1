"""Decodes one episode's frames from a video file that may hold several episodes."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any

from robot_stack.core.errors import InputError
from robot_stack.datasets.importers.images import RawImage, check_size

_FIX = "copy it again, or give --no-video."


@dataclass(frozen=True)
class VideoSegment:
    path: Path
    rate_hz: float
    steps: int
    start_s: float = 0.0
    end_s: float = math.inf

    def images(self) -> Generator[RawImage, None, None]:
        import av

        count = 0
        try:
            with self.path.open("rb") as file, av.open(file, "r", format="mp4") as container:
                for count, frame in enumerate(self._frames(container), 1):
                    if count <= self.steps:
                        self._check(frame, count - 1)
                        yield frame.to_ndarray(format="rgb24")
        except (av.FFmpegError, OSError):
            raise InputError(f"{self.path} is cut short, or is not an MP4 video; {_FIX}") from None
        if count != self.steps:
            raise InputError(f"{self.path} has {count} frames for its {self.steps} actions; {_FIX}")

    @property
    def _slack_s(self) -> float:
        return 0.5 / self.rate_hz

    def _frames(self, container: Any) -> Iterator[Any]:
        if not container.streams.video:
            raise InputError(f"{self.path} has no images in it; {_FIX}")
        stream = container.streams.video[0]
        if self.start_s:
            container.seek(int(self.start_s / stream.time_base), stream=stream)
        frames = dropwhile(lambda frame: frame.time < self.start_s - self._slack_s, container.decode(stream))
        return takewhile(lambda frame: frame.time < self.end_s - self._slack_s, frames)

    def _check(self, frame: Any, row: int) -> None:
        check_size(frame.height, frame.width)
        due_s = self.start_s + row / self.rate_hz
        if abs(frame.time - due_s) > self._slack_s:
            raise InputError(f"{self.path} has no frame at {due_s:.3f} s, for step {row}; {_FIX}")
