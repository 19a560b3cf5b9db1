"""Writes a copy of an episode whose frames are video, and checks it against the original."""

import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import h5py
import numpy as np

from robot_stack.core import h264
from robot_stack.datasets.episode import EpisodeFile, reading
from robot_stack.datasets.writer import EpisodeWriter

MIN_PSNR_DB = 28
"""No frame of a copy may be further from its original than this."""

_MAX_PSNR_DB = 99
_REPLACED = ("jpeg", "jpeg_crc32", "depth_png", "depth_png_crc32")


class UnfitCopyError(Exception):
    """A copy must not replace its original. The message is a clause that says why."""


def write_copy(episode: EpisodeFile, path: Path) -> None:
    """Writes the copy to `path`. `episode.info` must have measurements, as some need the JPEGs."""
    with EpisodeWriter(path.with_suffix(".draft")) as writer, reading(episode.path) as file:
        for camera in episode.cameras():
            depths = episode.depths_mm(camera) if episode.has_depth(camera) else itertools.repeat(None)
            for packet, depth_mm in zip(h264.encode(episode.images(camera)), depths, strict=False):
                writer.add_video_frame(camera, packet, depth_mm)
        for dataset in _kept_datasets(file):
            writer.copy(dataset)
        info = json.loads(file.attrs["info"])  # Unlike EpisodeInfo, this keeps the keys of a later release.
        info["measurements"] = (
            info.get("measurements") or episode.info.model_dump(mode="json")["measurements"]
        )
        writer.commit(json.dumps(info, ensure_ascii=False, separators=(",", ":")).encode(), path)


def check_copy(episode: EpisodeFile, path: Path) -> float:
    """Reads the whole copy back. Returns the lowest PSNR of a frame in dB, or raises UnfitCopyError."""
    copy = EpisodeFile.open(path)
    if copy.info != episode.info:
        raise UnfitCopyError("the info of its copy differs")
    with reading(episode.path) as file, reading(path) as copied:
        for dataset in _kept_datasets(file):
            if dataset.name not in copied or not _is_equal(dataset, copied[dataset.name]):
                raise UnfitCopyError(f"{dataset.name[1:]} differs in its copy")
    for camera in filter(episode.has_depth, episode.cameras()):
        pairs = zip(episode.depths_mm(camera), copy.depths_mm(camera), strict=True)
        if not all(itertools.starmap(np.array_equal, pairs)):
            raise UnfitCopyError(f"the depth of {camera} differs in its copy")
    lowest_db = min(_psnrs_db(episode, copy))
    if lowest_db < MIN_PSNR_DB:
        raise UnfitCopyError(f"as video, a frame would have a PSNR of only {lowest_db:.1f} dB")
    if path.stat().st_size >= episode.path.stat().st_size:
        raise UnfitCopyError("it would be no smaller as video")
    return lowest_db


def _kept_datasets(file: h5py.File) -> list[h5py.Dataset]:
    """All but the frames: the other streams, and each frame's stamps and number."""
    names: list[str] = []
    file.visit(names.append)
    replaced = {f"cameras/{camera}/{column}" for camera in file["cameras"] for column in _REPLACED}
    return [file[name] for name in names if name not in replaced and isinstance(file[name], h5py.Dataset)]


def _is_equal(first: h5py.Dataset, second: h5py.Dataset) -> bool:
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    return is_alike and np.asarray(first).tobytes() == np.asarray(second).tobytes()


def _psnrs_db(episode: EpisodeFile, copy: EpisodeFile) -> Iterator[float]:
    for camera in episode.cameras():
        for before, after in zip(episode.images(camera), copy.images(camera), strict=True):
            yield min(cv2.PSNR(before, after), _MAX_PSNR_DB) if before.shape == after.shape else -math.inf
