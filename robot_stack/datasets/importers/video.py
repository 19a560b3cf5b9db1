"""Decodes one episode's frames from a video file that may hold several episodes."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

from robot_stack.core.errors import InputError
from robot_stack.datasets.importers.images import check_size
from robot_stack.datasets.importers.source_files import check_has_data

_FIX = "give --no-video to import the episode without images."


@dataclass(frozen=True)
class VideoSegment:
    path: Path
    rate_hz: float
    start_s: float = 0.0
    end_s: float = math.inf
    also_claimed_by: int | None = None
    """An earlier episode that is said to be in the same part of the file, so that one of the two is wrong."""

    def count(self, frames_in_file: int) -> int:
        """How many of the file's frames are in this segment."""
        end = round(min(frames_in_file, self.end_s * self.rate_hz))
        return max(0, end - round(self.start_s * self.rate_hz))

    def overlaps(self, other: "VideoSegment") -> bool:
        return max(self.start_s, other.start_s) < min(self.end_s, other.end_s) - self._slack_s

    def images(self, steps: int, pixel_format: str = "rgb24") -> Generator[Any, None, None]:
        """Yields the first `steps` frames as arrays, and raises if there are fewer."""
        if self.also_claimed_by is not None:
            raise InputError(
                f"`meta` gives it the same part of {self.path} as episode {self.also_claimed_by}, so its "
                f"video's file_index or timestamps are stale; correct them, or {_FIX}"
            )
        count = 0
        with _opened(self.path) as container:
            for count, frame in enumerate(islice(self._frames(container), steps), 1):
                self._check(frame, count - 1)
                yield frame.to_ndarray(format=pixel_format)
        if count < steps:
            raise InputError(f"{self.path} has only {count} frames for its {steps} actions; {_FIX}")

    @property
    def _slack_s(self) -> float:
        return 0.5 / self.rate_hz

    def _frames(self, container: Any) -> Iterator[Any]:
        stream = container.streams.video[0]
        if self.start_s:
            container.seek(int(self.start_s / stream.time_base), stream=stream)
        frames = dropwhile(lambda frame: frame.time < self.start_s - self._slack_s, container.decode(stream))
        return takewhile(lambda frame: frame.time < self.end_s - self._slack_s, frames)

    def _check(self, frame: Any, row: int) -> None:
        check_size(frame.height, frame.width)
        due_s = self.start_s + row / self.rate_hz
        if abs(frame.time - due_s) > self._slack_s:
            raise InputError(
                f"{self.path} has no frame at {due_s:.3f} s, for step {row}, so it dropped frames or is not "
                f"at {self.rate_hz:g} Hz; {_FIX}"
            )


def count_frames(path: Path) -> int | None:
    """The number of frames in a file, without decoding it. None if it is bad, which decoding will report."""
    try:
        with _opened(path) as container:
            stream = container.streams.video[0]
            return int(stream.frames) or sum(packet.size > 0 for packet in container.demux(stream))
    except InputError:
        return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    try:
        check_has_data(path, path)
        with path.open("rb") as file:
            if file.read(8)[4:] != b"ftyp":
                raise InputError(f"{path} is not an MP4 video; convert it with ffmpeg, or {_FIX}")
            file.seek(0)
            with av.open(file, "r", format="mp4") as container:
                if not container.streams.video:
                    raise InputError(f"{path} has no images in it; {_FIX}")
                yield container
    except PermissionError:
        raise InputError(f"{path} may not be read; check its permissions.") from None
    except (av.FFmpegError, OSError):
        raise InputError(
            f"{path} is cut short or damaged. If the original plays, copy it again; or else {_FIX}"
        ) from None
