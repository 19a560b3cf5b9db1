"""Exports LeRobot's layout v2.1, which openpi reads and later releases of lerobot can convert."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import resources
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from robot_stack.core.errors import InputError
from robot_stack.core.types import Image
from robot_stack.core.video import write_h264
from robot_stack.datasets.exporters.clip import ExportClip, Size
from robot_stack.datasets.exporters.folder import README_FILE, Content, ExportPlan
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.info import TWO_PIPERS
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.pi0_transforms import STATS_FILE, NormStats

HAS_VIDEO = True
CONFIG_FILE = "openpi_piper.py"

_INFO_FILE = "meta/info.json"
_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
_EPISODES_A_FOLDER = 1000
_PNGS_IN_MEMORY = 32
_PNG_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_IMAGES_FOR_STATS = 8
_H264 = {"crf": "18", "g": "2", "bf": "0"}
"""Training reads frames in random order, so every other one is a keyframe."""


@dataclass(frozen=True)
class _Episode:
    clip: ExportClip
    index: int
    first_row: int
    task_index: int
    fps: int
    sizes: Mapping[str, Size]
    video: bool

    def export_files(self) -> dict[str, Content]:
        fields = {"episode_chunk": self.index // _EPISODES_A_FOLDER, "episode_index": self.index}
        table: dict[str, Content] = {_DATA_PATH.format(**fields): self.write_table}
        videos = {
            _VIDEO_PATH.format(video_key=_image_key(slot), **fields): partial(self.write_video, slot)
            for slot in self.sizes
        }
        return table | videos if self.video else table

    def columns(self) -> dict[str, NDArray[Any]]:
        frames = np.arange(len(self.clip), dtype=np.int64)
        return {
            "observation.state": self.clip.states,
            "action": self.clip.actions,
            "timestamp": (frames / self.fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full_like(frames, self.index),
            "index": frames + self.first_row,
            "task_index": np.full_like(frames, self.task_index),
        }

    def write_table(self, path: Path) -> None:
        columns = self.columns()
        table = pa.table({name: _to_arrow(values) for name, values in columns.items()})
        if self.video:
            pq.write_table(table, path)
            return
        # Without this metadata, the `datasets` library does not decode the images.
        features = {name: _datasets_feature(values) for name, values in columns.items()}
        features |= {_image_key(slot): {"_type": "Image"} for slot in self.sizes}
        images = {_image_key(slot): self.clip.images(slot, size) for slot, size in self.sizes.items()}
        hint = {"huggingface": json.dumps({"info": {"features": features}})}
        schema = pa.schema([*table.schema, *((key, _PNG_TYPE) for key in images)], hint)
        with pq.ParquetWriter(path, schema) as writer:
            for start in range(0, len(table), _PNGS_IN_MEMORY):
                rows = table.slice(start, _PNGS_IN_MEMORY)
                for key, frames in images.items():
                    pngs = [{"bytes": _png(image)} for image in islice(frames, len(rows))]
                    rows = rows.append_column(key, pa.array(pngs, _PNG_TYPE))
                writer.write_table(rows)

    def write_video(self, slot: str, path: Path) -> None:
        with path.open("wb") as file:
            write_h264(file, self.clip.images(slot, self.sizes[slot]), self.fps, **_H264)

    def stats(self) -> dict[str, Any]:
        count = len(self.clip)
        stats = {name: _stats(values.reshape(count, -1), count) for name, values in self.columns().items()}
        for slot, size in self.sizes.items():
            sample = self.clip.images(slot, size, every=max(1, count // _IMAGES_FOR_STATS))
            stride = max(1, max(size) // 128)
            pixels = np.stack([image[::stride, ::stride] / 255 for image in sample])
            stats[_image_key(slot)] = _stats(pixels.reshape(-1, 3, 1, 1), len(pixels))
        return stats


def plan(clips: Sequence[ExportClip], sidecar: Sidecar, stats: NormStats) -> ExportPlan:
    fps, sizes, video = round(sidecar.rate_hz), sidecar.slot_sizes, sidecar.video
    if fps != sidecar.rate_hz:
        raise InputError(
            f"LeRobot needs a whole number of steps a second, and rate_hz is {sidecar.rate_hz:g}; "
            f"change it in the study's {SPEC_FILE}, or give another --format."
        )
    tasks = {text: index for index, text in enumerate(dict.fromkeys(clip.instruction for clip in clips))}
    first_rows = list(accumulate(map(len, clips), initial=0))
    episodes = [
        _Episode(clip, index, first_rows[index], tasks[clip.instruction], fps, sizes, video)
        for index, clip in enumerate(clips)
    ]

    def write_stats(path: Path) -> None:
        path.write_bytes(_lines({"episode_index": each.index, "stats": each.stats()} for each in episodes))

    listing = (
        {"episode_index": each.index, "tasks": [each.clip.instruction], "length": len(each.clip)}
        for each in episodes
    )
    info = {
        "codebase_version": "v2.1",
        "robot_type": TWO_PIPERS if clips[0].view.episode.info.robot == TWO_PIPERS else "piper",
        "fps": fps,
        "total_episodes": len(clips),
        "total_frames": first_rows[-1],
        "total_tasks": len(tasks),
        "total_videos": len(clips) * len(sizes) if video else 0,
        "total_chunks": (len(clips) - 1) // _EPISODES_A_FOLDER + 1,
        "chunks_size": _EPISODES_A_FOLDER,
        "splits": {"train": f"0:{len(clips)}"},
        "data_path": _DATA_PATH,
        "video_path": _VIDEO_PATH if video else None,
        "features": _features(episodes[0]),
    }
    templates = resources.files(__package__) / "templates"
    metadata: dict[str, Content] = {
        "meta/tasks.jsonl": _lines({"task_index": index, "task": text} for text, index in tasks.items()),
        "meta/episodes.jsonl": _lines(listing),
        "meta/episodes_stats.jsonl": write_stats,
        _INFO_FILE: json.dumps(info, indent=2).encode() + b"\n",
        STATS_FILE: stats.to_json(),
        CONFIG_FILE: (templates / CONFIG_FILE).read_bytes(),
        README_FILE: (templates / README_FILE).read_bytes(),
    }
    files = {name: content for each in episodes for name, content in each.export_files().items()}
    return ExportPlan(files, metadata, _INFO_FILE)


def _image_key(slot: str) -> str:
    return f"observation.images.{slot}"


def _image_feature(episode: _Episode, size: Size) -> dict[str, Any]:
    camera: dict[str, Any] = {
        "dtype": "video" if episode.video else "image",
        "shape": [*size, 3],
        "names": ["height", "width", "channels"],
    }
    if episode.video:
        camera["info"] = {
            "video.height": size[0],
            "video.width": size[1],
            "video.channels": 3,
            "video.codec": "h264",
            "video.pix_fmt": "yuv420p",
            "video.fps": episode.fps,
            "video.is_depth_map": False,
            "has_audio": False,
        }
    return camera


def _features(episode: _Episode) -> dict[str, Any]:
    return {_image_key(slot): _image_feature(episode, size) for slot, size in episode.sizes.items()} | {
        name: {
            "dtype": values.dtype.name,
            "shape": values.shape[1:] or [1],
            "names": episode.clip.view.episode.info.columns if values.ndim == 2 else None,
        }
        for name, values in episode.columns().items()
    }


def _to_arrow(values: NDArray[Any]) -> Any:
    flat = pa.array(values.ravel())
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if values.ndim == 2 else flat


def _datasets_feature(values: NDArray[Any]) -> dict[str, Any]:
    scalar = {"_type": "Value", "dtype": values.dtype.name}
    return {"_type": "Sequence", "length": values.shape[1], "feature": scalar} if values.ndim == 2 else scalar


def _stats(rows: NDArray[Any], count: int) -> dict[str, Any]:
    return {
        "min": rows.min(axis=0).tolist(),
        "max": rows.max(axis=0).tolist(),
        "mean": rows.mean(axis=0, dtype=np.float64).tolist(),
        "std": rows.std(axis=0, dtype=np.float64).tolist(),
        "count": [count],
    }


def _png(image: Image) -> bytes:
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def _lines(entries: Iterable[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()
