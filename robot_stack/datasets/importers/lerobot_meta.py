"""Reads a LeRobot dataset's `meta` folder: the list of episodes, and the paths of their files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from robot_stack.core.errors import InputError, one_line
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.importers.source_episode import check_rate
from robot_stack.datasets.importers.source_files import check_has_data
from robot_stack.datasets.importers.video import VideoSegment

INFO_FILE, V1_INFO_FILE = "meta/info.json", "meta_data/info.json"

_VERSIONS = ("v2.0", "v2.1", "v3.0")
_FIELD = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")
_USUAL_DATA_PATHS = (
    "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
)
_USUAL_VIDEO_PATHS = (
    "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
)


class LeRobotFeature(Record):
    dtype: str
    shape: tuple[int, ...] = ()
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def columns(self) -> list[str]:
        """Older releases wrote {"motors": [...]} in place of the list."""
        names = next(iter(self.names.values()), None) if isinstance(self.names, dict) else self.names
        return list(map(str, names)) if isinstance(names, list) else []

    @property
    def settings(self) -> dict[str, Any]:
        """Its `info`, which releases have kept under two names, with and without a `video.` prefix."""
        merged = (self.video_info or {}) | (self.info or {})
        return {key.removeprefix("video."): value for key, value in merged.items() if value is not None}


class _Version(Record):
    codebase_version: str = "v1"


class LeRobotInfo(Record):
    codebase_version: str
    fps: float
    features: dict[str, LeRobotFeature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = Field(default=1000, ge=1)
    total_episodes: int = 0
    robot_type: str | None = None

    @classmethod
    def read(cls, root: Path) -> "LeRobotInfo":
        name = INFO_FILE if (root / INFO_FILE).is_file() else V1_INFO_FILE
        check_has_data(root / name, name)
        text = (root / name).read_bytes()
        version = parse_record(_Version, text, name).codebase_version
        if version < min(_VERSIONS):
            raise InputError(
                f"it is LeRobot {version:.20}, from before v2; convert it with convert_dataset_v1_to_v2.py, "
                "which older releases of lerobot have, or download a later revision of the dataset."
            )
        if version not in _VERSIONS:
            raise InputError(f"it is LeRobot {version:.20}; convert it to v2.1 or v3.0 first.")
        info = parse_record(cls, text, name)
        check_rate(info.fps)
        return info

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
    has_other_paths: bool
    """True if a file was found by LeRobot's usual template, and not by the one in `info.json`."""


@dataclass(frozen=True)
class LeRobotMeta:
    info: LeRobotInfo
    tasks: Mapping[int, str]
    entries: list[EpisodeRow]

    @classmethod
    def read(cls, root: Path) -> "LeRobotMeta":
        """Half-converted datasets mix the files of v2 and v3, so either kind of each file is read."""
        info, meta = LeRobotInfo.read(root), root / "meta"
        with reading(meta):
            rows = _v3_episodes(meta) if _is_v3(info, meta / "episodes") else _v2_episodes(meta, info)
            entries = sorted((_entry(root, info, row) for row in rows), key=lambda entry: entry.index)
            is_table = _is_v3(info, meta / "tasks.parquet")
            tasks = {
                row["task_index"]: str(row.get("task", row.get("__index_level_0__")) or "")
                for row in (_rows(meta / "tasks.parquet") if is_table else _lines(meta / "tasks.jsonl"))
            }
        if not entries:
            raise InputError("its `meta` folder lists no episodes; copy the whole dataset.")
        return cls(info, tasks, list(_with_overlaps_marked(entries)))


def open_parquet(path: Path, **options: object) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    check_has_data(path, path)
    try:
        return pq.ParquetFile(path, **options)
    except pa.ArrowInvalid:
        raise InputError(
            f"{path} is cut short, or its recorder never closed it. If the original opens, copy it again; "
            "or else its episodes are lost."
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into an InputError that names the file."""
    import pyarrow as pa

    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} is missing; copy the whole dataset.") from None
    except PermissionError as error:
        raise InputError(f"{error.filename or path} may not be read; check its permissions.") from None
    except (OSError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is cut short or damaged ({one_line(error):.80}); copy it again.") from None
    except (pa.ArrowException, LookupError, TypeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else one_line(error)
        raise InputError(
            f"{path} is not as LeRobot writes it ({cause:.80}); correct it, or write it again with lerobot."
        ) from None


def _is_v3(info: LeRobotInfo, v3_path: Path) -> bool:
    """Whether to read `v3_path` or its twin in JSON Lines. The version decides, unless only one is there."""
    if v3_path.exists() != v3_path.with_suffix(".jsonl").exists():
        return v3_path.exists()
    return info.codebase_version == "v3.0"


def _v2_episodes(meta: Path, info: LeRobotInfo) -> Iterator[dict[str, Any]]:
    """The rows of `episodes.jsonl`, with the cameras' means under the keys that v3 has."""
    stats_file = meta / "episodes_stats.jsonl"
    means = {
        row["episode_index"]: {
            f"stats/{key}/mean": row["stats"][key]["mean"] for key in info.image_keys if key in row["stats"]
        }
        for row in (_lines(stats_file) if stats_file.exists() else ())
    }
    return (row | means.get(row["episode_index"], {}) for row in _lines(meta / "episodes.jsonl"))


def _v3_episodes(meta: Path) -> Iterator[dict[str, Any]]:
    return (row for file in (meta / "episodes").glob("*/[!.]*.parquet") for row in _rows(file))


def _entry(root: Path, info: LeRobotInfo, row: Mapping[str, Any]) -> EpisodeRow:
    index = int(row["episode_index"])
    chunk, others = index // info.chunks_size, []

    def find(declared: str | None, usual: tuple[str, ...], group: str, key: str = "") -> tuple[Path, str]:
        """The file, and the template that led to it. If there is no such file, where it should be."""
        fields = {"episode_index": index, "episode_chunk": chunk, "chunk_index": chunk, "video_key": key}
        fields |= {
            name: row[at] for name in ("chunk_index", "file_index") if (at := f"{group}/{name}") in row
        }
        paths = [(path, each) for each in (declared, *usual) if each and (path := _fill(root, each, fields))]
        path, template = next((each for each in paths if each[0].is_file()), paths[0])
        others.append(template != declared and path.is_file())
        return path, template

    def video(key: str) -> VideoSegment:
        path, template = find(info.video_path, _USUAL_VIDEO_PATHS, f"videos/{key}", key)
        if "file_index" not in template:  # The file is the episode's own.
            return VideoSegment(path, info.fps)
        start_s, end_s = (float(row[f"videos/{key}/{end}_timestamp"]) for end in ("from", "to"))
        return VideoSegment(path, info.fps, start_s, end_s)

    return EpisodeRow(
        index=index,
        length=int(row["length"]),
        table=find(info.data_path, _USUAL_DATA_PATHS, "data")[0],
        videos={key: video(key) for key in info.videos},
        mean_colours=tuple(filter(None, (row.get(f"stats/{key}/mean") for key in info.image_keys))),
        has_other_paths=any(others),
    )


def _fill(root: Path, template: str, fields: Mapping[str, object]) -> Path | None:
    """The path, or None if a field is unknown. `str.format` would let a template read any attribute."""
    if any(name not in fields for name, _ in _FIELD.findall(template)):
        return None
    relative = Path(_FIELD.sub(lambda found: format(fields[found[1]], found[2] or ""), template))
    if relative.is_absolute() or ".." in relative.parts:
        raise InputError(f"meta/info.json points to {relative}, outside the dataset; fix that path.")
    return root / relative


def _with_overlaps_marked(entries: list[EpisodeRow]) -> Iterator[EpisodeRow]:
    """A video does not say whose frames it holds, so an overlap is the only sign of a stale file_index."""
    claims: defaultdict[Path, dict[int, VideoSegment]] = defaultdict(dict)
    ends_s: defaultdict[Path, float] = defaultdict(float)
    for entry in entries:
        videos = {}
        for key, video in entry.videos.items():
            earlier = claims[video.path] if video.start_s < ends_s[video.path] else {}
            rival = next((index for index, other in earlier.items() if video.overlaps(other)), None)
            videos[key] = claims[video.path][entry.index] = replace(video, also_claimed_by=rival)
            ends_s[video.path] = max(ends_s[video.path], video.end_s)
        yield replace(entry, videos=videos)


def _lines(path: Path) -> Iterator[Any]:
    with reading(path), path.open(encoding="utf-8-sig") as file:
        if path.stat().st_size:
            check_has_data(path, path)
        yield from (json.loads(line) for line in file if line.strip())


def _rows(path: Path) -> Iterator[Any]:
    with reading(path), open_parquet(path) as file:
        for batch in file.iter_batches(256):
            yield from batch.to_pylist()
