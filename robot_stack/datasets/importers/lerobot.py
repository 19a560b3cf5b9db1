"""Imports LeRobot's layouts v2.1 and v3.0, whose images are in videos or in the Parquet tables."""

from collections.abc import Generator
from functools import lru_cache, partial
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.images import RawImage, SourceCamera
from robot_stack.datasets.importers.lerobot_meta import EpisodeRow, LeRobotMeta, open_parquet, reading

SUFFIXES = ()

_COUNTERS = ("episode_index", "frame_index", "task_index")
_IMAGES_IN_MEMORY = 8


def matches(path: Path) -> bool:
    return (path / "meta" / "info.json").is_file()


def read(location: source.Location) -> list[source.ReadResult]:
    extras.require("lerobot")
    meta = LeRobotMeta.read(location.path)
    dataset = _Dataset(meta)
    results = []
    for entry in sorted(meta.entries, key=lambda entry: entry.index):
        inner = location.inside(f"episode_{entry.index}")
        results.append(source.try_read(inner, partial(dataset.recording, entry, inner)))
    if len(results) < meta.info.total_episodes:
        reason = f"it lists {len(results)} of its {meta.info.total_episodes} episodes; copy all of `meta`."
        results.append(source.ReadFailure(location, reason))
    return results


class _Dataset:
    def __init__(self, meta: LeRobotMeta) -> None:
        self._info, self._tasks = meta.info, meta.tasks
        self._state = self._feature("observation.state", "state")
        self._action = self._feature("action", "actions")
        self._table = lru_cache(maxsize=1)(self._read_table)  # In v3.0, episodes share a file.

    def recording(self, entry: EpisodeRow, location: source.Location) -> source.SourceEpisode:
        with reading(entry.table):
            rows = self._rows(entry)
            table = self._table(entry.table).slice(rows.start, len(rows))
            states, actions = (self._signal(table, key) for key in (self._state, self._action))
            tasks = [self._tasks[index] for index in table["task_index"].unique().to_pylist()]
        cameras, notes = self._cameras(entry, rows)
        if len(tasks) > 1:
            notes.append("Where the task changes within an episode, the first one is its instruction.")
        version, identity = self._info.codebase_version, (tasks, entry.mean_colours or entry.index)
        return source.SourceEpisode(
            location=location,
            layout=source.SourceFormat(f"lerobot-{version}", f"LeRobot {version}", self._info.fps),
            states=states,
            actions=actions,
            cameras=cameras,
            control_mode="unknown",
            fingerprint=source.fingerprint(states, actions, [ascii(identity).encode()]),
            rate_hz=self._info.fps,
            instruction=tasks[0].strip(),
            robot=self._info.robot_type or "",
            notes=tuple(notes),
        )

    def _feature(self, *names: str) -> str:
        for name in names:
            if name in self._info.features:
                return name
        raise InputError(f"it has no feature {' or '.join(map(repr, names))}; add one with lerobot's tools.")

    def _read_table(self, path: Path) -> Any:
        with open_parquet(path) as file:
            return file.read([self._state, self._action, *_COUNTERS])

    def _rows(self, entry: EpisodeRow) -> range:
        table = self._table(entry.table)
        found = np.flatnonzero(table["episode_index"].to_numpy() == entry.index)
        if len(found) != entry.length or not entry.length:
            raise InputError(
                f"{entry.table} has {len(found)} of its rows, and `meta` says {entry.length}; "
                "restore both from a copy."
            )
        rows = range(found[0], found[-1] + 1)
        if len(rows) != len(found) or np.any(np.diff(table["frame_index"].to_numpy()[found]) != 1):
            raise InputError(f"its rows in {entry.table} have gaps or are out of order; restore that file.")
        return rows

    def _signal(self, table: Any, key: str) -> source.Trajectory:
        values = np.array(table[key].to_pylist(), np.float64).reshape(len(table), -1)
        return source.Trajectory.of(key.rpartition(".")[2], values, self._info.features[key].columns)

    def _cameras(self, entry: EpisodeRow, rows: range) -> tuple[dict[str, SourceCamera], list[str]]:
        cameras, notes = {}, []
        for key in self._info.image_keys:
            name, video = key.removeprefix("observation.images.").replace("/", "_"), entry.videos.get(key)
            if 3 not in self._info.features[key].shape:
                notes.append(f"{key} is not a colour camera, so it is left out.")
            elif video is None:
                cameras[name] = SourceCamera(partial(_images, entry.table, key, rows))
            elif video.path.is_file():
                cameras[name] = SourceCamera(video.images)
            else:
                notes.append(f"Video files of the camera {name} are missing, so its images are left out.")
        return cameras, notes


def _images(path: Path, key: str, rows: range) -> Generator[RawImage, None, None]:
    with reading(path), open_parquet(path, buffer_size=2**20, pre_buffer=False) as file:
        sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        for group, (first, end) in enumerate(pairwise(accumulate(sizes, initial=0))):
            if first < rows.stop and rows.start < end:
                batches = file.iter_batches(_IMAGES_IN_MEMORY, [group], [key])
                cells = (cell for batch in batches for cell in batch[key])
                for cell in islice(cells, max(0, rows.start - first), rows.stop - first):
                    yield cell.as_py()["bytes"] or b""
