"""Reads every byte of an episode, to check that the file is intact."""

import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import h5py
import numpy as np

from robot_stack.core import parent_process
from robot_stack.datasets.episode import (
    DEPTH_COLUMNS,
    EpisodeFile,
    checked_rows,
    damaged,
    is_video,
    read_images,
    reading,
)
from robot_stack.datasets.info import EpisodeInfo
from robot_stack.datasets.measurements import measure

_BASE_TIMEOUT_S = 10
_SLOWEST_DISK_BYTES_S = 5e6
_START_TIMEOUT_S = 120
_TIMES = ("stamp_ns", "arrival_ns")


class Inspector:
    """Checks episodes in a worker process, because HDF5 can crash or hang on a damaged file."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def inspect(self, path: Path) -> EpisodeInfo:
        """Returns an intact episode's info with its measurements. Raises for any other file."""
        if not path.is_file():
            raise damaged(path, "it is not a file")
        self._pool = self._pool or parent_process.worker_pool(1)
        timeout_s = round(_BASE_TIMEOUT_S + path.stat().st_size / _SLOWEST_DISK_BYTES_S)
        try:
            return self._pool.submit(_inspect, path, timeout_s).result(timeout_s + _START_TIMEOUT_S)
        except BrokenProcessPool:
            self.close()
            raise damaged(path, "HDF5 crashes or hangs on it") from None

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            # Not waiting races with Python's own clean-up at exit. The worker's alarm limits the wait.
            pool.shutdown(cancel_futures=True)


def _inspect(path: Path, timeout_s: int) -> EpisodeInfo:
    signal.alarm(timeout_s)  # It kills this worker if HDF5 hangs.
    try:
        info = EpisodeFile.open(path).info
        with reading(path) as file:
            _check_streams(file, info)
            return info if info.measurements else info.model_copy(update={"measurements": measure(file, {})})
    finally:
        signal.alarm(0)


def _check_streams(file: h5py.File, info: EpisodeInfo) -> None:
    _require(not info.camera or f"cameras/{info.camera}" in file, f"its camera {info.camera} has no stream")
    for name, columns in (("state", info.columns), ("command", info.action_columns or info.columns)):
        _check_group(file, name, *_TIMES, "position")
        positions = file[name]["position"][:]
        _require(positions.shape[1:] == (len(columns),), f"{name} does not have {len(columns)} columns")
        _require(np.isfinite(positions).all(), f"{name} has numbers that are not finite")
    if "motors" in file:
        _check_group(file, "motors", *_TIMES, "current_a")
    if "objects" in file:
        _check_group(file, "objects", "stamp_ns", "pose")
    for name, camera in file.get("cameras", {}).items():
        colour = ("h264", "h264_crc32", "is_keyframe") if is_video(camera) else ("jpeg",)
        _check_group(file, f"cameras/{name}", *_TIMES, "number", *colour)
        _check_images(camera, colour[0])
    if found := info.measurements:
        cameras = {f"cameras/{name}": each for name, each in found.cameras.items()}
        for name, timing in {"state": found.state, "command": found.command, **cameras}.items():
            rows = len(file[name]["stamp_ns"]) if name in file else 0
            _require(rows == timing.samples, f"{name} has {rows} rows, and {timing.samples} were recorded")


def _check_group(file: h5py.File, name: str, *needed: str) -> None:
    for column in needed:
        _require(f"{name}/{column}" in file, f"it has no {name}/{column}")
    group = file[name]
    lengths = {len(dataset) for dataset in group.values()}
    _require(len(lengths) == 1, f"the datasets of {name} differ in length")
    _require(0 < min(lengths) < file.id.get_filesize(), f"{name} has {min(lengths)} rows")
    for column, dataset in group.items():
        if dataset.dtype.kind != "O":
            values = dataset[:]  # HDF5 checks its own sums as it reads.
            _require(column not in _TIMES or (np.diff(values) >= 0).all(), f"{name}/{column} runs backwards")


def _check_images(camera: h5py.Group, colour: str) -> None:
    """Checks each row's checksum, and decodes the first frame, or all if they have no checksums."""
    rows = range(len(camera[colour]))
    for name in (colour, *DEPTH_COLUMNS):
        for _ in checked_rows(camera, name, rows) if name in camera else ():
            pass
    for _ in read_images(camera, rows[:1] if f"{colour}_crc32" in camera else rows):
        pass


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)
