"""Writes an episode file as its samples arrive. docs/reference/formats.md is the specification."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

import h5py
import numpy as np
from numpy.typing import NDArray

from robot_stack.core import ffv1, files
from robot_stack.core.errors import RobotStackError
from robot_stack.core.h264 import Packet
from robot_stack.core.types import Depth
from robot_stack.datasets.episode import FORMAT, JPEG_VERSION, VIDEO_VERSION, checksum
from robot_stack.datasets.info import EpisodeInfo
from robot_stack.datasets.measurements import Measurements, measure
from robot_stack.robot.messages import Frame, FrameClock, JointSample, Pose

_BATCH_ROWS = 64
_MOST_FIXED_BYTES = 60_000
_SYNC_TIMEOUT_S = 60


class _Stream:
    """A group of datasets with one row a sample, appended in batches."""

    def __init__(self, group: h5py.Group) -> None:
        self._group = group
        self._datasets: dict[str, h5py.Dataset] = {}
        self._length = 0
        self.rows: list[Mapping[str, Any]] = []

    def flush(self) -> None:
        rows, self.rows = self.rows, []
        for name in rows[0] if rows else ():
            values = [row[name] for row in rows]
            if name not in self._datasets:
                self._datasets[name] = self._create(name, values[0])
            dataset = self._datasets[name]
            dataset.resize(self._length + len(rows), axis=0)
            dataset.write_direct(_as_array(values, dataset.dtype), dest_sel=np.s_[self._length :])
        self._length += len(rows)

    def _create(self, name: str, example: Any) -> h5py.Dataset:
        ragged = isinstance(example, bytes)
        shape = () if ragged else np.shape(example)
        return self._group.create_dataset(
            name,
            shape=(0, *shape),
            maxshape=(None, *shape),
            chunks=(_BATCH_ROWS, *shape),
            dtype=h5py.vlen_dtype(np.uint8) if ragged else np.asarray(example).dtype,
            fletcher32=not ragged,
        )


def _as_array(values: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if not isinstance(values[0], bytes):
        return np.array(values, dtype)
    ragged = np.empty(len(values), dtype)
    for row, value in enumerate(values):  # A batch of equal lengths would pass for a matrix.
        ragged[row] = np.frombuffer(value, np.uint8)
    return ragged


def _with_checksum(name: str, content: bytes) -> dict[str, Any]:
    return {name: content, f"{name}_crc32": checksum(content)}


class EpisodeWriter:
    """Fills a draft file, which becomes an episode only by `commit`.

    At the end of a `with` block, a draft that was not committed is deleted.
    """

    def __init__(self, draft: Path) -> None:
        draft.parent.mkdir(parents=True, exist_ok=True)
        self._draft = draft
        self._streams: dict[str, _Stream] = {}
        self._version = JPEG_VERSION
        self._syncing: threading.Thread | None = None
        self._sync_error: OSError | None = None
        with self._writing():
            # Without a cache of chunks, which would fill with the episode.
            self._file = h5py.File(draft, "x", locking=False, rdcc_nbytes=0)

    def __enter__(self) -> "EpisodeWriter":
        return self

    def __exit__(self, *error: object) -> None:
        self.discard()

    def add_state(self, sample: JointSample, arrival_ns: int) -> None:
        self._add("state", stamp_ns=sample.stamp_ns, arrival_ns=arrival_ns, position=sample.position)
        if sample.current_a is not None:
            current_a = sample.current_a.astype(np.float32)
            self._add("motors", stamp_ns=sample.stamp_ns, arrival_ns=arrival_ns, current_a=current_a)

    def add_command(self, sample: JointSample, arrival_ns: int) -> None:
        self._add("command", stamp_ns=sample.stamp_ns, arrival_ns=arrival_ns, position=sample.position)

    def add_frame(self, camera: str, frame: Frame, arrival_ns: int) -> None:
        row: dict[str, Any] = {"stamp_ns": frame.stamp_ns, "arrival_ns": arrival_ns, "number": frame.number}
        for name, content in (("jpeg", frame.jpeg), ("depth_png", frame.depth_png)):
            if content is not None:
                row |= _with_checksum(name, content)
        if frame.clock is not None:
            row["domain"] = np.uint8(get_args(FrameClock).index(frame.clock))
        self._add(f"cameras/{camera}", **row)

    def add_video_frame(self, camera: str, packet: Packet, depth_mm: Depth | None) -> None:
        """Adds a frame of an archived episode. The camera's stamps are added afterwards, by `copy`."""
        self._version = VIDEO_VERSION
        row = _with_checksum("h264", packet.content) | {"is_keyframe": np.uint8(packet.is_keyframe)}
        if depth_mm is not None:
            row |= _with_checksum("depth_ffv1", ffv1.encode(depth_mm)) | {"depth_shape": depth_mm.shape}
        self._add(f"cameras/{camera}", **row)

    def add_objects(self, stamp_ns: int, poses: list[Pose]) -> None:
        self._add("objects", stamp_ns=stamp_ns, pose=poses)

    def copy(self, node: h5py.Group | h5py.Dataset) -> None:
        """Copies a whole stream or dataset from another episode, under the same name."""
        with self._writing():
            self._file.copy(node, node.name)

    def has(self, stream: str) -> bool:
        return stream in self._streams

    def describe(self, info: EpisodeInfo | bytes) -> None:
        """Stores the info, which may already be JSON."""
        text = info if isinstance(info, bytes) else info.model_dump_json().encode()
        # Text of fixed length stays out of the global heap, on which HDF5 can hang if it is damaged.
        stored = np.bytes_(text) if len(text) <= _MOST_FIXED_BYTES else text.decode()
        with self._writing():
            self._file.attrs.update(
                format=FORMAT, format_version=self._version, info=stored, info_crc32=checksum(text)
            )

    def checkpoint(self) -> None:
        """Flushes the draft, so that it can be read up to here even if the process is killed.

        It is synced to disk in a background thread, which leaves `commit` little to wait for.
        """
        self._flush()
        if self._syncing is None or not self._syncing.is_alive():
            self._syncing = threading.Thread(target=self._sync, daemon=True)
            self._syncing.start()

    def measure(self, nominal_hz: Mapping[str, float], trip: str | None = None) -> Measurements:
        self._flush()
        with self._writing():
            return measure(self._file, nominal_hz, trip)

    def commit(self, info: EpisodeInfo | bytes, final: Path) -> None:
        """Stores `info`, closes the draft and renames it to `final`. It is on the disk on return."""
        self.describe(info)
        self._flush()
        with self._writing():
            self._file.close()
            if self._syncing is not None:
                self._syncing.join(_SYNC_TIMEOUT_S)
            if self._sync_error is not None:  # The kernel reports a failed write only once.
                raise self._sync_error
            files.commit(self._draft, final)

    def abandon(self) -> None:
        """Closes the draft and keeps it, with whatever could be written."""
        with suppress(OSError, RuntimeError):
            self._file.close()

    def discard(self) -> None:
        self.abandon()
        self._draft.unlink(missing_ok=True)

    def _flush(self) -> None:
        with self._writing():
            for stream in self._streams.values():
                stream.flush()
            self._file.flush()

    def _sync(self) -> None:
        try:
            files.sync(self._draft)
        except OSError as error:
            self._sync_error = error

    def _add(self, name: str, **row: Any) -> None:
        if name not in self._streams:
            with self._writing():
                self._streams[name] = _Stream(self._file.create_group(name))
        stream = self._streams[name]
        stream.rows.append(row)
        if len(stream.rows) == _BATCH_ROWS:
            with self._writing():
                stream.flush()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            number = re.search(r"errno = (\d+)", str(error))  # HDF5 has it only in its message.
            cause = os.strerror(int(number[1])) if number else getattr(error, "strerror", None) or error
            raise RobotStackError(
                f"An episode could not be written in {self._draft.parent} ({cause}). "
                "Those saved before are safe; make room on that disk, and run the command again."
            ) from None
