"""A LeRobot episode's colour and depth images, from its videos or from its Parquet table."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record
from robot_stack.datasets.importers import depth
from robot_stack.datasets.importers.images import SourceCamera
from robot_stack.datasets.importers.lerobot_meta import (
    EpisodeRow,
    LeRobotFeature,
    LeRobotInfo,
    open_parquet,
    reading,
)
from robot_stack.datasets.importers.video import VideoSegment, count_frames

_MOST_MISSING_FRAMES = 5
"""If a video lacks more, it may have dropped them anywhere, and would be too far out of step."""
_IMAGES_IN_MEMORY = 8
_DEPTH_PIXELS, _DEEPEST_CODE = "gray12le", 4095


@dataclass
class EpisodeCameras:
    steps: int
    """The steps that have images. It is less than the table's length if a video ends early."""
    cameras: dict[str, SourceCamera] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)


class _DepthCoding(Record):
    """How lerobot maps metres to the 12-bit codes of a depth video, with its defaults."""

    depth_min: float = 0.01
    depth_max: float = 10.0
    shift: float = 3.5
    use_log: bool = True

    def metres(self, video: VideoSegment, steps: int) -> Generator[Any, None, None]:
        near, far, count = self.depth_min, self.depth_max, _DEEPEST_CODE + 1
        if self.use_log:
            distances = np.geomspace(near + self.shift, far + self.shift, count) - self.shift
        else:
            distances = np.linspace(near, far, count)
        distances[0] = 0  # A pixel without a reading was clipped to the nearest distance.
        for codes in video.images(steps, _DEPTH_PIXELS):
            yield distances[codes]


def is_colour(feature: LeRobotFeature) -> bool:
    is_image = feature.dtype in ("video", "image")
    return is_image and 3 in feature.shape and not feature.settings.get("is_depth_map")


def _is_depth(key: str, feature: LeRobotFeature) -> bool:
    is_named = "depth" in key.lower() and len(feature.shape) > 1
    return not is_colour(feature) and (is_named or bool(feature.settings.get("is_depth_map")))


class CameraReader:
    """Reads the cameras `keys` of one dataset, or all of its cameras if there are no keys."""

    def __init__(self, info: LeRobotInfo, keys: Sequence[str]) -> None:
        features = self._features = info.features
        self._colours = {
            key.removeprefix("observation.images.").replace("/", "_"): key
            for key in keys or [key for key in features if is_colour(features[key])]
        }
        depths = [key for key in features if _is_depth(key, features[key])]
        self._depths = {name: key for key in depths if (name := depth.camera_of(key, self._colours))}
        unused = [key for key in depths if key not in self._depths.values()]
        self._notes = [f"{key} is left out, as its name fits no colour camera's." for key in unused] + [
            f"{key} is not a colour camera, so it is left out."
            for key in info.image_keys
            if not is_colour(features[key]) and key not in depths
        ]
        self._count_frames = cache(count_frames)
        self._has_distances: dict[str, bool] = {}

    def read(self, entry: EpisodeRow, rows: range) -> EpisodeCameras:
        found = EpisodeCameras(len(rows), notes=list(self._notes))
        keys = [*self._colours.values(), *self._depths.values()]
        missing = [key for key in keys if key in entry.videos and not entry.videos[key].path.is_file()]
        found.notes += [f"Video files of {key} are missing, so its images are left out." for key in missing]
        for key in keys:
            if key in entry.videos and key not in missing:
                self._fit(found, key, entry.videos[key], len(rows))
        rows = rows[: found.steps]
        for name, key in self._colours.items():
            if key not in missing:
                video = entry.videos.get(key)
                images = (
                    partial(video.images, len(rows)) if video else partial(_cells, entry.table, key, rows)
                )
                found.cameras[name] = SourceCamera(images)
        for name, key in self._depths.items():
            if name in found.cameras and key not in missing:
                self._add_depth(found, name, entry, rows)
        return found

    def _fit(self, found: EpisodeCameras, key: str, video: VideoSegment, length: int) -> None:
        in_file = self._count_frames(video.path)
        count = length if in_file is None else video.count(in_file)
        if count > length:
            found.repairs.append(f"{key} has more frames than steps, so its last frames are left out")
        elif 0 < length - count <= min(_MOST_MISSING_FRAMES, count):
            found.steps = min(found.steps, count)
            found.repairs.append(
                f"{key} ends up to {_MOST_MISSING_FRAMES} frames early, so the steps after it are left out"
            )

    def _add_depth(self, found: EpisodeCameras, name: str, entry: EpisodeRow, rows: range) -> None:
        key = self._depths[name]
        settings = self._features[key].settings
        if video := entry.videos.get(key):
            raw = partial(_DepthCoding.model_validate(settings).metres, video, len(rows))
            unit, has_distances = "m", settings.get("pix_fmt") == _DEPTH_PIXELS
        else:
            raw, unit = partial(_cells, entry.table, key, rows), settings.get("depth_unit", "")
            if key not in self._has_distances:
                self._has_distances[key] = depth.has_distances(raw)
            has_distances = self._has_distances[key]
        if has_distances:
            depths = partial(depth.in_millimetres, raw, depth.MM_PER_UNIT.get(unit))
            found.cameras[name] = replace(found.cameras[name], depths=depths)
        found.notes.append(depth.NOTE if has_distances else depth.eight_bit_note(key))


def _cells(path: Path, key: str, rows: range) -> Generator[Any, None, None]:
    """Yields a column's image files, or its arrays."""
    with reading(path), open_parquet(path, buffer_size=2**20, pre_buffer=False) as file:
        sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        for group, (first, end) in enumerate(pairwise(accumulate(sizes, initial=0))):
            if first < rows.stop and rows.start < end:
                batches = file.iter_batches(_IMAGES_IN_MEMORY, [group], [key])
                cells = (cell for batch in batches for cell in batch[key])
                for cell in islice(cells, max(0, rows.start - first), rows.stop - first):
                    yield _content(cell.as_py())


def _content(cell: Any) -> Any:
    if isinstance(cell, list):
        return np.array(cell)
    if not (cell and cell["bytes"]):
        raise InputError(
            "its table lacks the images themselves; embed them with lerobot, or give --no-video."
        )
    return cell["bytes"]
