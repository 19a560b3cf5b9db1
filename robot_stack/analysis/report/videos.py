"""Writes videos of trials, whole for the report and cut for raters, with the cameras side by side."""

import io
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from robot_stack.analysis.metrics import approach
from robot_stack.analysis.metrics.rating import code_of, short_name
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.core import extras, files
from robot_stack.core.clock import to_ns
from robot_stack.core.images import fit_width
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image
from robot_stack.core.video import write_h264
from robot_stack.datasets.episode import EpisodeFile

FOLDER = "videos"
CLIP_FOLDER = "clips"

_BOX_HEADER = struct.Struct(">I4s")
_MAX_HZ = 30
_MOST_THREADS = 4
_POSTER_WIDTH = 240


def video_name(trial: TrialEpisode) -> str:
    return f"{FOLDER}/{short_name(trial.id)}.mp4"


def clip_name(trial: TrialEpisode) -> str:
    return f"{CLIP_FOLDER}/{code_of(trial.id)}.mp4"


def write_videos(trials: Sequence[TrialEpisode], folder: Path, listener: Listener) -> None:
    """Writes each whole trial under its `video_name`."""
    _write_missing({folder / video_name(each): each.episode for each in trials}, _whole_video, listener)


def write_clips(trials: Sequence[TrialEpisode], folder: Path, listener: Listener) -> None:
    """Writes each trial's approach, for raters, under its `clip_name`."""
    _write_missing({folder / clip_name(each): each.episode for each in trials}, _approach_video, listener)


def pad_to_one_size(paths: Sequence[Path]) -> None:
    """Ends each MP4 with a `free` box, which players skip, so that a file's size says nothing of a trial."""
    size = max((path.stat().st_size for path in paths), default=0) + _BOX_HEADER.size
    for path in paths:
        content = path.read_bytes()
        box = _BOX_HEADER.pack(size - len(content), b"free")
        files.write_atomically(path, (content + box).ljust(size, b"\0"))


def _write_missing(
    episodes: Mapping[Path, EpisodeFile], encode: Callable[[EpisodeFile], bytes], listener: Listener
) -> None:
    """Leaves the videos that exist, because a recorded trial never changes."""
    extras.require("lerobot")
    missing = [path for path in episodes if not path.exists()]

    def write(path: Path) -> None:
        files.write_atomically(path, encode(episodes[path]))

    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))  # The codecs release the GIL.
    try:
        for done, _ in enumerate(threads.map(write, missing), 1):
            listener(Progress(done, len(missing), "videos"))
    finally:
        threads.shutdown(cancel_futures=True)


def poster_of(episode: EpisodeFile) -> Image:
    """The video's first frame, small enough to be embedded in a page."""
    firsts = [next(episode.images(camera, [0])) for camera in approach.shown_cameras(episode)]
    return fit_width(_side_by_side(firsts), _POSTER_WIDTH)


def _whole_video(episode: EpisodeFile) -> bytes:
    """An MP4 that plays in real time, so a late or dropped frame shows as a pause."""
    stamps = episode.frame_stamps_ns(episode.info.camera)
    rate_hz = int(np.clip(round(1e9 * (len(stamps) - 1) / max(1, stamps[-1] - stamps[0])), 1, _MAX_HZ))
    period_ns = to_ns(1 / rate_hz)
    instants = np.arange(stamps[0] + period_ns // 2, stamps[-1] + period_ns, period_ns)
    return _encode(approach.Clip.at(episode, instants), rate_hz)


def _approach_video(episode: EpisodeFile) -> bytes:
    return _encode(approach.approach_clip(episode), approach.RATE_HZ)


def _encode(clip: approach.Clip, rate_hz: int) -> bytes:
    streams = [clip.episode.images(camera, rows) for camera, rows in clip.rows.items()]
    content = io.BytesIO()
    write_h264(content, map(_side_by_side, zip(*streams, strict=True)), rate_hz, crf="23")
    return content.getvalue()


def _side_by_side(images: Sequence[Image]) -> Image:
    """Each image is scaled to the height of the first."""
    height = len(images[0])
    return np.hstack([cv2.resize(each, (each.shape[1] * height // len(each), height)) for each in images])
