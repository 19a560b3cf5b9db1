"""Exports LeRobot's layout v2.1, which openpi reads."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from robot_stack.datasets.exporters.card import DatasetCard, template
from robot_stack.datasets.exporters.clip import ExportClip
from robot_stack.datasets.exporters.folder import Content, ExportPlan
from robot_stack.datasets.exporters.lerobot_episodes import (
    EPISODES_A_FOLDER,
    INFO_FILE,
    LeRobotEpisode,
    episodes_of,
    info_json,
    moments,
    tasks_of,
)
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.pi0_transforms import STATS_FILE, NormStats

HAS_VIDEO = True
CONFIG_FILE = "openpi_piper.py"

_VERSION = "v2.1"
_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


def plan(clips: Sequence[ExportClip], sidecar: Sidecar, stats: NormStats) -> ExportPlan:
    episodes = episodes_of(clips, sidecar)

    def write_stats(path: Path) -> None:
        path.write_bytes(_lines({"episode_index": each.index, "stats": _stats(each)} for each in episodes))

    tasks = ({"task_index": index, "task": text} for index, text in enumerate(tasks_of(clips)))
    listing = (
        {"episode_index": each.index, "tasks": [each.clip.instruction], "length": len(each.clip)}
        for each in episodes
    )
    totals = {
        "total_videos": len(clips) * len(sidecar.slot_sizes) if sidecar.video else 0,
        "total_chunks": (len(clips) - 1) // EPISODES_A_FOLDER + 1,
    }
    metadata: dict[str, Content] = {
        "meta/tasks.jsonl": _lines(tasks),
        "meta/episodes.jsonl": _lines(listing),
        "meta/episodes_stats.jsonl": write_stats,
        INFO_FILE: info_json(episodes, _VERSION, _DATA_PATH, _VIDEO_PATH, **totals),
        STATS_FILE: stats.to_json(),
        CONFIG_FILE: template(CONFIG_FILE),
    }
    files: dict[str, Content] = {}
    for each in episodes:
        place = {"episode_chunk": each.index // EPISODES_A_FOLDER, "episode_index": each.index}
        files |= each.export_files(_DATA_PATH, _VIDEO_PATH, **place)
    return ExportPlan(files, metadata, INFO_FILE, DatasetCard(_VERSION, "README.md"))


def _stats(episode: LeRobotEpisode) -> dict[str, Any]:
    return {name: moments(rows, count) for name, rows, count in episode.samples()}


def _lines(entries: Iterable[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()
