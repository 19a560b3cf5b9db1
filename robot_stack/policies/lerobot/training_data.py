"""Finds the dataset that a LeRobot checkpoint was trained on, and the episodes of it that were used."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robot_stack.core.grouping import group_by
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.exporters.sidecar import ExportedEpisode
from robot_stack.policies.lerobot.checkpoint import STATE, Checkpoint, DatasetConfig

_STATS_FILE = "meta/stats.json"


class _Stats(Record):
    mean: tuple[float, ...]
    count: tuple[float, ...] = ()


class _DatasetStats(Record, alias_generator={"state": STATE}.get):
    state: _Stats | None = None


def find_dataset(checkpoint: Checkpoint) -> Path | None:
    """The folder that the train config names, if it still holds the same data."""
    return next((each for each in _places(checkpoint) if was_trained_on(checkpoint, each)), None)


def was_trained_on(checkpoint: Checkpoint, dataset: Path) -> bool:
    """Compares the states' mean and count, which LeRobot copies from the dataset into the checkpoint."""
    path, mean, count = dataset / _STATS_FILE, checkpoint.stat(STATE, "mean"), checkpoint.stat(STATE, "count")
    if mean is None or not path.is_file():
        return False
    state = parse_record(_DatasetStats, path.read_bytes(), path).state
    return (
        state is not None
        and len(mean) >= len(state.mean)  # Some policies pad their statistics.
        and np.allclose(mean[: len(state.mean)], state.mean, rtol=1e-6, atol=1e-7)
        and (count is None or not state.count or math.isclose(count[0], state.count[0], rel_tol=1e-6))
    )


def episodes_used(config: DatasetConfig, episodes: Sequence[ExportedEpisode]) -> list[ExportedEpisode]:
    """As in LeRobot, `eval_split` keeps the last episodes of each instruction out of training."""
    listed = {each.episode_index: each for each in episodes}
    asked = listed if config.episodes is None else config.episodes
    chosen = [listed[n] for n in asked if n in listed and n not in (config.exclude_episodes or ())]
    tasks = group_by(chosen, lambda each: each.instruction).values()
    return [each for task in tasks for each in task[: len(task) - math.ceil(len(task) * config.eval_split)]]


def _places(checkpoint: Checkpoint) -> Iterator[Path]:
    """A relative path began where training ran, which is usually a folder above the checkpoint."""
    if checkpoint.train_config is None:
        return
    dataset = checkpoint.train_config.dataset
    cache = Path(os.environ.get("HF_HOME", "~/.cache/huggingface")) / "lerobot"
    root = dataset.root or Path(os.environ.get("HF_LEROBOT_HOME", cache)) / dataset.repo_id
    path = Path(os.path.expanduser(root)) / (dataset.subfolder or "")  # noqa: PTH111 (it never raises)
    yield from dict.fromkeys(start / path for start in (*checkpoint.folder.parents, Path.cwd()))
