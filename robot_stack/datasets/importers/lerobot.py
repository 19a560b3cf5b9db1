"""Imports LeRobot's layouts v2.1 and v3.0, whose images are in videos or in the Parquet tables."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.keys import Candidate, Keys, ask_for, grippers_last, keys_of
from robot_stack.datasets.importers.lerobot_cameras import CameraReader, is_colour
from robot_stack.datasets.importers.lerobot_meta import (
    INFO_FILE,
    V1_INFO_FILE,
    EpisodeRow,
    LeRobotInfo,
    LeRobotMeta,
    open_parquet,
    reading,
)

SUFFIXES = ()

_COUNTERS = ("episode_index", "frame_index", "task_index")
_USUAL_KEYS = {"state": ("observation.state", "state"), "action": ("action", "actions")}
_PART_PREFIXES = {"state": re.compile(r"^(observation\.)?states?\."), "action": re.compile(r"^actions?\.")}
"""How the parts of a split state or action are named, as in `observation.states.joint.position`."""


def matches(path: Path) -> bool:
    return (path / INFO_FILE).is_file() or (path / V1_INFO_FILE).is_file()


def candidates(path: Path) -> list[Candidate]:
    return [
        Candidate(key, "images" if is_colour(feature) else "numbers", feature.shape)
        for key, feature in LeRobotInfo.read(path).features.items()
        if key not in (*_COUNTERS, "index", "timestamp")
        if is_colour(feature)
        or (re.match("float|u?int|bool", feature.dtype) and math.prod(feature.shape) <= source.MAX_COLUMNS)
    ]


def episodes(location: source.Location, keys: Keys) -> list[source.ListResult]:
    offered = candidates(location.path)
    extras.require("lerobot")
    keys.check(offered)
    meta = LeRobotMeta.read(location.path)
    dataset = _Dataset(location.path, meta, keys, offered)
    listed: list[source.ListResult] = [
        source.ListedEpisode(location.inside(f"episode_{entry.index}"), partial(dataset.recording, entry))
        for entry in meta.entries
    ]
    if len(listed) < meta.info.total_episodes:
        reason = (
            f"it lists {len(listed)} of its {meta.info.total_episodes} episodes; copy all of `meta`, or "
            "correct total_episodes in meta/info.json if the others were deleted."
        )
        listed.append(source.ReadFailure(location, reason))
    return listed


class _Dataset:
    def __init__(self, root: Path, meta: LeRobotMeta, keys: Keys, offered: list[Candidate]) -> None:
        self._root, self._info, self._tasks = root, meta.info, meta.tasks
        self._notes: list[str] = []
        self._keys = {
            what: list(given) or self._usual_keys(what, offered)
            for what, given in (("state", keys.state), ("action", keys.action))
        }
        self._cameras = CameraReader(meta.info, keys.image)
        self._table = lru_cache(maxsize=1)(self._read_table)  # In v3.0, episodes share a file.

    def recording(self, entry: EpisodeRow, location: source.Location) -> source.SourceEpisode:
        entry, repairs = self._located(entry)
        with reading(entry.table):
            rows = self._rows(entry)
            table = self._table(entry.table).slice(rows.start, len(rows))
            states, actions = (self._signal(table, what) for what in ("state", "action"))
            tasks = [self._task(index) for index in table["task_index"].unique().to_pylist()]
            images = self._cameras.read(entry, rows)
        notes = [*self._notes, *images.notes]
        if len(tasks) > 1:
            notes.append("Where the task changes within an episode, the first one is its instruction.")
        version, identity = self._info.codebase_version, (tasks, entry.mean_colours or entry.index)
        return source.SourceEpisode(
            location=location,
            layout=source.SourceFormat(f"lerobot-{version}", f"LeRobot {version}", self._info.fps),
            states=states.first(images.steps),
            actions=actions.first(images.steps),
            cameras=images.cameras,
            control_mode="unknown",
            fingerprint=source.fingerprint(states, actions, [ascii(identity).encode()]),
            rate_hz=self._info.fps,
            instruction=tasks[0].strip(),
            robot=self._info.robot_type or "",
            notes=tuple(notes),
            repairs=(*repairs, *images.repairs),
        )

    def _usual_keys(self, what: str, offered: list[Candidate]) -> list[str]:
        if whole := [key for key in _USUAL_KEYS[what] if key in self._info.features]:
            return whole[:1]
        parts = grippers_last(filter(_PART_PREFIXES[what].match, keys_of("numbers", offered)))
        if not parts:
            raise InputError(
                f"it has no feature {_USUAL_KEYS[what][0]!r}; {ask_for(f'--{what}-key', offered)}"
            )
        self._notes.append(f"Assumed that the {what} is {', '.join(parts)}; --{what}-key gives others.")
        return parts

    def _task(self, index: int) -> str:
        if index not in self._tasks:
            raise InputError(
                f"its task_index is {index}, and `meta` lists no such task; add it to the tasks."
            )
        return self._tasks[index]

    def _read_table(self, path: Path) -> Any:
        with reading(path), open_parquet(path) as file:
            return file.read(list({*self._keys["state"], *self._keys["action"], *_COUNTERS}))

    def _located(self, entry: EpisodeRow) -> tuple[EpisodeRow, list[str]]:
        """The entry with the table that really has its rows, and what had to be corrected."""
        repairs = []
        if entry.has_other_paths:
            repairs.append("the paths in meta/info.json do not fit, so LeRobot's usual ones are used")
        if entry.table.is_file():
            with reading(entry.table):
                if entry.index in self._table(entry.table)["episode_index"].to_numpy():
                    return entry, repairs
        tables = self._tables_by_episode.get(entry.index, [])
        if len(tables) > 1:
            raise InputError(f"both {tables[0]} and {tables[1]} have its rows; move the stale one away.")
        if tables:
            repairs.append("`meta` names the wrong table, so the rows were found by their episode_index")
        return replace(entry, table=tables[0] if tables else entry.table), repairs

    @cached_property
    def _tables_by_episode(self) -> dict[int, list[Path]]:
        tables: dict[int, list[Path]] = {}
        for path in sorted(self._root.glob("data/**/[!.]*.parquet")):
            # A bad table is reported for the episodes that `meta` puts in it.
            with suppress(InputError), reading(path), open_parquet(path) as file:
                for index in file.read(["episode_index"])["episode_index"].unique().to_pylist():
                    tables.setdefault(index, []).append(path)
        return tables

    def _rows(self, entry: EpisodeRow) -> range:
        table = self._table(entry.table)
        found = np.flatnonzero(table["episode_index"].to_numpy() == entry.index)
        if len(found) != entry.length or not entry.length:
            raise InputError(
                f"{entry.table} has {len(found)} of its rows, and `meta` says {entry.length}; "
                "correct its length there, or take it out of the list."
            )
        rows = range(found[0], found[-1] + 1)
        if len(rows) != len(found) or np.any(np.diff(table["frame_index"].to_numpy()[found]) != 1):
            raise InputError(
                f"its rows in {entry.table} have gaps or are out of order, so they cannot be paired with "
                "its images; delete the episode with lerobot's tools."
            )
        return rows

    def _signal(self, table: Any, what: str) -> source.Trajectory:
        keys, parts = self._keys[what], []
        for key in keys:
            values = np.array(table[key].to_pylist(), np.float64).reshape(len(table), -1)
            name, columns = key.rpartition(".")[2], self._info.features[key].columns
            if (
                len(keys) > 1
            ):  # The parts' own names may be the same, as `left.position` and `right.position`.
                name = _PART_PREFIXES[what].sub("", key)
                columns = [f"{name}.{column}" for column in columns]
            parts.append(source.Trajectory.of(name, values, columns))
        return source.Trajectory.joined(what, parts)
