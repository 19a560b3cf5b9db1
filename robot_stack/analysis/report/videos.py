"""Writes a video of each trial, with the images of its slots side by side."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from robot_stack.analysis.metrics.rating import code_of
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.core import extras, files
from robot_stack.core.clock import to_ns
from robot_stack.core.images import fit_width
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image
from robot_stack.core.video import write_h264
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.measurements import latest_rows

FOLDER = "videos"

_MAX_HZ = 30
_MOST_THREADS = 4
_POSTER_WIDTH = 240


def video_name(trial: TrialEpisode) -> str:
    return f"{FOLDER}/{code_of(trial)}.mp4"


def write_videos(trials: Sequence[TrialEpisode], folder: Path, listener: Listener) -> None:
    """Writes only the videos that `folder` lacks, because a recorded trial never changes."""
    extras.require("lerobot")
    missing = [each for each in trials if not (folder / video_name(each)).exists()]

    def write(trial: TrialEpisode) -> None:
        files.write_atomically(folder / video_name(trial), _encode(trial.episode))

    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))  # The codecs release the GIL.
    try:
        for done, _ in enumerate(threads.map(write, missing), 1):
            listener(Progress(done, len(missing), "videos"))
    finally:
        threads.shutdown(cancel_futures=True)


def poster_of(episode: EpisodeFile) -> Image:
    """The video's first frame, small enough to be embedded in a page."""
    firsts = [next(episode.images(camera, [0])) for camera in _cameras(episode)]
    return fit_width(_side_by_side(firsts), _POSTER_WIDTH)


def _cameras(episode: EpisodeFile) -> list[str]:
    return list(dict.fromkeys([episode.info.camera, *episode.info.image_slots.values()]))


def _encode(episode: EpisodeFile) -> bytes:
    """An MP4 that plays in real time, so a late or dropped frame shows as a pause."""
    stamps = episode.frame_stamps_ns(episode.info.camera)
    rate_hz = int(np.clip(round(1e9 * (len(stamps) - 1) / max(1, stamps[-1] - stamps[0])), 1, _MAX_HZ))
    period_ns = to_ns(1 / rate_hz)
    instants = np.arange(stamps[0] + period_ns // 2, stamps[-1] + period_ns, period_ns)
    streams = [
        episode.images(camera, latest_rows(episode.frame_stamps_ns(camera), instants))
        for camera in _cameras(episode)
    ]
    content = io.BytesIO()
    write_h264(content, map(_side_by_side, zip(*streams, strict=True)), rate_hz, crf="23")
    return content.getvalue()


def _side_by_side(images: Sequence[Image]) -> Image:
    """Each image is scaled to the height of the first."""
    height = len(images[0])
    return np.hstack([cv2.resize(each, (each.shape[1] * height // len(each), height)) for each in images])
