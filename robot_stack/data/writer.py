"""Writes an episode file as its samples arrive. docs/formats.md is the specification."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import h5py
import numpy as np

from robot_stack.core import files
from robot_stack.data.episode import FORMAT, FORMAT_VERSION
from robot_stack.data.info import EpisodeInfo
from robot_stack.robot.messages import Frame, FrameClock, JointSample, Pose

_BATCH_ROWS = 32


class _Stream:
    """A group of datasets with one row a sample, appended in batches."""

    def __init__(self, group: h5py.Group) -> None:
        self._group = group
        self._rows: list[Mapping[str, Any]] = []

    def append(self, **row: Any) -> None:
        self._rows.append(row)
        if len(self._rows) == _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        rows, self._rows = self._rows, []
        for name in rows[0] if rows else ():
            values = [row[name] for row in rows]
            dataset = self._group[name] if name in self._group else self._create(name, values[0])
            start = len(dataset)
            dataset.resize(start + len(rows), axis=0)
            if isinstance(values[0], bytes):
                for offset, value in enumerate(values):  # A batch of equal lengths would pass for a matrix.
                    dataset[start + offset] = np.frombuffer(value, np.uint8)
            else:
                dataset[start:] = values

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


class EpisodeWriter:
    """Fills a draft file, which becomes an episode only by `commit`."""

    def __init__(self, draft: Path) -> None:
        draft.parent.mkdir(exist_ok=True)
        self._draft = draft
        self._file = h5py.File(draft, "x")
        self._streams: dict[str, _Stream] = {}

    def add_state(self, sample: JointSample, arrival_ns: int) -> None:
        self._stream("state").append(
            stamp_ns=sample.stamp_ns, arrival_ns=arrival_ns, position=sample.position
        )

    def add_command(self, sample: JointSample, arrival_ns: int) -> None:
        stream = self._stream("command")
        stream.append(stamp_ns=sample.stamp_ns, arrival_ns=arrival_ns, position=sample.position)

    def add_frame(self, camera: str, frame: Frame, arrival_ns: int) -> None:
        row = {
            "stamp_ns": frame.stamp_ns,
            "arrival_ns": arrival_ns,
            "number": frame.number,
            "jpeg": frame.jpeg,
        }
        if frame.clock is not None:
            row["domain"] = np.uint8(get_args(FrameClock).index(frame.clock))
        if frame.depth_png is not None:
            row["depth_png"] = frame.depth_png
        self._stream(f"cameras/{camera}").append(**row)

    def add_objects(self, stamp_ns: int, poses: list[Pose]) -> None:
        self._stream("objects").append(stamp_ns=stamp_ns, pose=poses)

    def has(self, stream: str) -> bool:
        return stream in self._streams

    def commit(self, info: EpisodeInfo, final: Path) -> None:
        for stream in self._streams.values():
            stream.flush()
        self._file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, info=info.model_dump_json())
        self._file.close()
        files.commit(self._draft, final)

    def discard(self) -> None:
        self._file.close()
        self._draft.unlink(missing_ok=True)

    def _stream(self, name: str) -> _Stream:
        if name not in self._streams:
            self._streams[name] = _Stream(self._file.create_group(name))
        return self._streams[name]
