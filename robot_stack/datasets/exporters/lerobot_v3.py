"""Exports LeRobot's layout v3.0, which current releases of lerobot read.

The layout lets a file hold many episodes. Ours hold one each, so that an export runs in parallel and resumes.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from robot_stack.datasets.exporters.card import DatasetCard
from robot_stack.datasets.exporters.clip import ExportClip
from robot_stack.datasets.exporters.folder import Content, ExportPlan
from robot_stack.datasets.exporters.lerobot_episodes import (
    EPISODES_A_FOLDER,
    INFO_FILE,
    LeRobotEpisode,
    episodes_of,
    image_key,
    info_json,
    moments,
    tasks_of,
)
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.pi0_transforms import NormStats

HAS_VIDEO = True

_VERSION = "v3.0"
_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_POOLED_PIXELS = 10**6
"""About this many of each slot's pixels go into the statistics of the whole dataset."""


def plan(clips: Sequence[ExportClip], sidecar: Sidecar, stats: NormStats) -> ExportPlan:
    episodes = episodes_of(clips, sidecar)
    meta = _Metadata(episodes)
    metadata: dict[str, Content] = {
        "meta/tasks.parquet": meta.write_tasks,
        "meta/episodes/chunk-000/file-000.parquet": meta.write_episodes,
        "meta/stats.json": meta.write_stats,
        INFO_FILE: info_json(episodes, _VERSION, _DATA_PATH, _VIDEO_PATH),
    }
    files: dict[str, Content] = {}
    for each in episodes:
        files |= each.export_files(_DATA_PATH, _VIDEO_PATH, **_place(each))
    return ExportPlan(files, metadata, INFO_FILE, DatasetCard(_VERSION, "README-v3.md"))


class _Metadata:
    def __init__(self, episodes: Sequence[LeRobotEpisode]) -> None:
        self._episodes = episodes

    def write_tasks(self, path: Path) -> None:
        """lerobot reads this with pandas, and expects the instructions to be the index."""
        tasks = tasks_of([each.clip for each in self._episodes])
        text = {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object"}
        hint = {"index_columns": ["task"], "column_indexes": [], "columns": [text | {"metadata": None}]}
        columns = {"task_index": range(len(tasks)), "task": tasks}
        pq.write_table(pa.table(columns, metadata={"pandas": json.dumps(hint)}), path)

    def write_episodes(self, path: Path) -> None:
        rows = [_row(episode, stats) for episode, stats in zip(self._episodes, self._stats[0], strict=True)]
        pq.write_table(pa.Table.from_pylist(rows), path)

    def write_stats(self, path: Path) -> None:
        path.write_text(json.dumps(self._stats[1], indent=2) + "\n")

    @cached_property
    def _stats(self) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Those of each episode, and of the dataset. Its quantiles are over the pooled rows, as an average
        of the episodes' quantiles would be too narrow."""
        each_episode, pooled, counts = [], defaultdict(list), Counter[str]()
        rng, pixels = np.random.default_rng(0), max(1, _POOLED_PIXELS // len(self._episodes))
        for episode in self._episodes:
            samples = list(episode.samples())
            each_episode.append({name: _with_quantiles(rows, count) for name, rows, count in samples})
            for name, rows, count in samples:
                pooled[name].append(rng.choice(rows, pixels) if rows.ndim > 2 else rows)
                counts[name] += count
        whole = {name: _with_quantiles(np.concatenate(rows), counts[name]) for name, rows in pooled.items()}
        return each_episode, whole


def _place(episode: LeRobotEpisode) -> dict[str, int]:
    return dict(zip(("chunk_index", "file_index"), divmod(episode.index, EPISODES_A_FOLDER), strict=True))


def _row(episode: LeRobotEpisode, stats: dict[str, Any]) -> dict[str, Any]:
    clip, place = episode.clip, _place(episode)
    span = {"from_timestamp": 0.0, "to_timestamp": len(clip) / episode.fps}
    groups: dict[str, Any] = {
        "data": place,
        **{f"videos/{image_key(slot)}": place | span for slot in episode.sizes if episode.video},
        "meta/episodes": {"chunk_index": 0, "file_index": 0},
        "tags": clip.view.cell,
        **{f"stats/{name}": values for name, values in stats.items()},
    }
    return {
        "episode_index": episode.index,
        "tasks": [clip.instruction],
        "length": len(clip),
        "dataset_from_index": episode.first_row,
        "dataset_to_index": episode.first_row + len(clip),
        **{f"{group}/{key}": value for group, values in groups.items() for key, value in values.items()},
    }


def _with_quantiles(rows: NDArray[Any], count: int) -> dict[str, Any]:
    quantiles = np.quantile(rows, list(_QUANTILES.values()), axis=0).tolist()
    return moments(rows, count) | dict(zip(_QUANTILES, quantiles, strict=True))
