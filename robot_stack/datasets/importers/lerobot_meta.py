"""Reads a LeRobot dataset's `meta` folder: the list of episodes, and the paths of their files."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from robot_stack.core.errors import InputError, one_line
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.importers.video import VideoSegment

_FIELD = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")


class LeRobotFeature(Record):
    dtype: str
    shape: tuple[int, ...] = ()
    names: Any = None

    @property
    def columns(self) -> list[str]:
        """Older releases wrote {"motors": [...]} in place of the list."""
        names = next(iter(self.names.values()), None) if isinstance(self.names, dict) else self.names
        return list(map(str, names)) if isinstance(names, list) else []


class LeRobotInfo(Record):
    codebase_version: str
    fps: float
    features: dict[str, LeRobotFeature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = Field(default=1000, ge=1)
    total_episodes: int = 0
    robot_type: str | None = None

    @property
    def image_keys(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype in ("video", "image")]

    @property
    def videos(self) -> list[str]:
        return [key for key in self.image_keys if self.features[key].dtype == "video"]


@dataclass(frozen=True)
class EpisodeRow:
    index: int
    length: int
    table: Path
    videos: Mapping[str, VideoSegment]
    mean_colours: tuple[Any, ...]
    """Each camera's mean colour, if the dataset has statistics. The fingerprint uses it for the images."""


@dataclass(frozen=True)
class LeRobotMeta:
    info: LeRobotInfo
    tasks: Mapping[int, str]
    entries: list[EpisodeRow]

    @classmethod
    def read(cls, root: Path) -> "LeRobotMeta":
        info = parse_record(LeRobotInfo, (root / "meta" / "info.json").read_bytes(), "meta/info.json")
        readers = {"v2.0": _read_v2, "v2.1": _read_v2, "v3.0": _read_v3}
        if info.codebase_version not in readers:
            raise InputError(f"it is LeRobot {info.codebase_version:.20}; convert it to v2.1 or v3.0 first.")
        with reading(root / "meta"):
            meta = readers[info.codebase_version](root, info)
        if not meta.entries:
            raise InputError("its `meta` folder lists no episodes; copy the whole dataset.")
        return meta


def open_parquet(path: Path, **options: object) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(path, **options)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into an InputError that names the file."""
    import pyarrow as pa

    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} is missing; copy the whole dataset.") from None
    except (OSError, pa.ArrowException, LookupError, TypeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else one_line(error)
        raise InputError(f"{path} is cut short or damaged ({cause:.80}); copy it again.") from None


def _read_v2(root: Path, info: LeRobotInfo) -> LeRobotMeta:
    meta = root / "meta"
    stats_file = meta / "episodes_stats.jsonl"
    means = {
        row["episode_index"]: tuple(
            row["stats"][key]["mean"] for key in info.image_keys if key in row["stats"]
        )
        for row in (_lines(stats_file) if stats_file.exists() else ())
    }

    def entry(index: int, length: int) -> EpisodeRow:
        fields = {"episode_chunk": index // info.chunks_size, "episode_index": index}
        videos = {
            key: VideoSegment(_path(root, info.video_path, video_key=key, **fields), info.fps, length)
            for key in info.videos
        }
        return EpisodeRow(index, length, _path(root, info.data_path, **fields), videos, means.get(index, ()))

    tasks = {row["task_index"]: str(row["task"]) for row in _lines(meta / "tasks.jsonl")}
    rows = _lines(meta / "episodes.jsonl")
    return LeRobotMeta(info, tasks, [entry(int(row["episode_index"]), int(row["length"])) for row in rows])


def _read_v3(root: Path, info: LeRobotInfo) -> LeRobotMeta:
    def path(row: Mapping[str, Any], template: str | None, group: str, key: str = "") -> Path:
        fields = {name: row[f"{group}/{name}"] for name in ("chunk_index", "file_index")}
        return _path(root, template, video_key=key, **fields)

    def video(row: Mapping[str, Any], key: str) -> VideoSegment:
        group = f"videos/{key}"
        span = (float(row[f"{group}/{end}_timestamp"]) for end in ("from", "to"))
        return VideoSegment(path(row, info.video_path, group, key), info.fps, int(row["length"]), *span)

    entries = [
        EpisodeRow(
            index=int(row["episode_index"]),
            length=int(row["length"]),
            table=path(row, info.data_path, "data"),
            videos={key: video(row, key) for key in info.videos},
            mean_colours=tuple(filter(None, (row.get(f"stats/{key}/mean") for key in info.image_keys))),
        )
        for file in (root / "meta" / "episodes").glob("*/[!.]*.parquet")
        for row in _rows(file)
    ]
    tasks = {
        row["task_index"]: str(row["task"] if "task" in row else row["__index_level_0__"])
        for row in _rows(root / "meta" / "tasks.parquet")
    }
    return LeRobotMeta(info, tasks, entries)


def _path(root: Path, template: str | None, **fields: object) -> Path:
    """Fills a path template. `str.format` is unsafe here, as a template could read any attribute."""
    if template is None:
        raise InputError("meta/info.json has videos but no video_path; restore it from a copy.")
    relative = Path(_FIELD.sub(lambda found: format(fields[found[1]], found[2] or ""), template))
    if relative.is_absolute() or ".." in relative.parts:
        raise InputError(f"meta/info.json points to {relative}, outside the dataset; fix that path.")
    return root / relative


def _lines(path: Path) -> Iterator[Any]:
    with reading(path), path.open(encoding="utf-8-sig") as file:
        yield from (json.loads(line) for line in file if line.strip())


def _rows(path: Path) -> Iterator[Any]:
    with reading(path), open_parquet(path) as file:
        for batch in file.iter_batches(256):
            yield from batch.to_pylist()
