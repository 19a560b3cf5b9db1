"""What LeRobot's layouts have in common: an episode's table and videos, and the description of them."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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
from robot_stack.datasets.exporters.folder import Content
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.info import TWO_PIPERS
from robot_stack.datasets.paths import SPEC_FILE

INFO_FILE = "meta/info.json"
EPISODES_A_FOLDER = 1000

_PNGS_IN_MEMORY = 32
_PNG_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_IMAGES_FOR_STATS = 8
_H264 = {"crf": "18", "g": "2", "bf": "0"}
"""Training reads frames in random order, so every other one is a keyframe."""


@dataclass(frozen=True)
class LeRobotEpisode:
    clip: ExportClip
    index: int
    first_row: int
    task_index: int
    fps: int
    sizes: Mapping[str, Size]
    video: bool

    def export_files(self, data_path: str, video_path: str, **fields: int) -> dict[str, Content]:
        """Its files, under the layout's two path templates."""
        table: dict[str, Content] = {data_path.format(**fields): self.write_table}
        videos = {
            video_path.format(video_key=image_key(slot), **fields): partial(self.write_video, slot)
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
        features |= {image_key(slot): {"_type": "Image"} for slot in self.sizes}
        images = {image_key(slot): self.clip.images(slot, size) for slot, size in self.sizes.items()}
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
        write_h264(path, self.clip.images(slot, self.sizes[slot]), self.fps, **_H264)

    def pixels(self, slot: str) -> NDArray[np.float64]:
        """(images, height, width, 3): a thinned sample of the slot's images, from 0 to 1, for statistics."""
        size = self.sizes[slot]
        sample = self.clip.images(slot, size, every=max(1, len(self.clip) // _IMAGES_FOR_STATS))
        stride = max(1, max(size) // 128)
        return np.stack([image[::stride, ::stride] / 255 for image in sample])

    def samples(self) -> Iterator[tuple[str, NDArray[Any], int]]:
        """Each feature's name, its rows in the shape that its statistics have, and its number of frames."""
        count = len(self.clip)
        for name, values in self.columns().items():
            yield name, values.reshape(count, -1), count
        for slot in self.sizes:
            pixels = self.pixels(slot)
            yield image_key(slot), pixels.reshape(-1, 3, 1, 1), len(pixels)


def episodes_of(clips: Sequence[ExportClip], sidecar: Sidecar) -> list[LeRobotEpisode]:
    fps, sizes, video = round(sidecar.rate_hz), sidecar.slot_sizes, sidecar.video
    if fps != sidecar.rate_hz:
        raise InputError(
            f"LeRobot needs a whole number of steps a second, and rate_hz is {sidecar.rate_hz:g}; "
            f"change it in the study's {SPEC_FILE}, or give another --format."
        )
    tasks = {text: index for index, text in enumerate(tasks_of(clips))}
    first_rows = list(accumulate(map(len, clips), initial=0))
    return [
        LeRobotEpisode(clip, index, first_rows[index], tasks[clip.instruction], fps, sizes, video)
        for index, clip in enumerate(clips)
    ]


def tasks_of(clips: Sequence[ExportClip]) -> list[str]:
    """The instructions, in the order of their `task_index`."""
    return list(dict.fromkeys(clip.instruction for clip in clips))


def info_json(
    episodes: Sequence[LeRobotEpisode], version: str, data_path: str, video_path: str, **totals: int
) -> bytes:
    """`totals` are the numbers that only this version of the layout has."""
    first, clips = episodes[0], [each.clip for each in episodes]
    info = {
        "codebase_version": version,
        "robot_type": TWO_PIPERS if first.clip.view.episode.info.robot == TWO_PIPERS else "piper",
        "fps": first.fps,
        "total_episodes": len(clips),
        "total_frames": sum(map(len, clips)),
        "total_tasks": len(tasks_of(clips)),
        **totals,
        "chunks_size": EPISODES_A_FOLDER,
        "splits": {"train": f"0:{len(clips)}"},
        "data_path": data_path,
        "video_path": video_path if first.video else None,
        "features": _features(first),
    }
    return json.dumps(info, indent=2).encode() + b"\n"


def image_key(slot: str) -> str:
    return f"observation.images.{slot}"


def _image_feature(episode: LeRobotEpisode, size: Size) -> dict[str, Any]:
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


def _features(episode: LeRobotEpisode) -> dict[str, Any]:
    return {image_key(slot): _image_feature(episode, size) for slot, size in episode.sizes.items()} | {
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


def moments(rows: NDArray[Any], count: int) -> dict[str, Any]:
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
