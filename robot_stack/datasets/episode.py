"""Reads an episode file. docs/reference/formats.md is the specification."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from robot_stack.core import ffv1, h264
from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import InputError, RobotStackError, one_line
from robot_stack.core.images import decode_depth, decode_jpeg, encode_jpeg
from robot_stack.core.records import check_version, parse_record
from robot_stack.core.types import Depth, Floats, Image, Integers
from robot_stack.datasets.info import TWO_PIPERS, EpisodeInfo
from robot_stack.robot.joints import PIPER_JOINTS, TWO_PIPER_JOINTS

FORMAT = "robot-stack/episode"
JPEG_VERSION, VIDEO_VERSION = 1, 2
"""The format's versions. Only an archived episode has the second, so earlier releases open all others."""
DEPTH_COLUMNS = ("depth_png", "depth_ffv1")

_BLOCK_ROWS = 16
_CAUSES = {
    "truncated file": "it is truncated",
    "signature not found": "it is not an HDF5 file",
    "filter returned failure": "a stream fails its checksum",
}


class DamagedError(RobotStackError):
    """An episode's file cannot be read."""


@dataclass(frozen=True)
class Series:
    stamps_ns: Integers
    values: Floats

    @property
    def duration_s(self) -> float:
        return float(self.stamps_ns[-1] - self.stamps_ns[0]) / NS_PER_S

    def between(self, start_ns: int, end_ns: int) -> "Series":
        """The samples in force during that time. The one from before it is stamped with its start."""
        after_start, stop = np.searchsorted(self.stamps_ns, [start_ns, end_ns], side="right").tolist()
        rows = slice(max(after_start - 1, 0), max(stop, 1))
        return Series(np.maximum(self.stamps_ns[rows], start_ns), self.values[rows])


@dataclass(frozen=True)
class EpisodeFile:
    """A committed episode. Its streams are read from the file when asked for."""

    path: Path
    info: EpisodeInfo
    span_ns: tuple[int, int] | None = None
    """If it was trimmed, the stamps between which its series are read. Frames keep their rows."""
    stored_names: Mapping[str, str] = field(default_factory=dict)
    """If cameras were renamed, each one's name in the file, by its present name."""

    @classmethod
    def open(cls, path: Path, opened: BinaryIO | None = None) -> "EpisodeFile":
        """Reads the episode's info, through `opened` if the caller has the file open already."""
        with reading(path, opened) as file:
            if "info_crc32" not in file.attrs and file.attrs.get("format") != FORMAT:
                raise InputError(f"{path} is not a robot-stack episode; move it out of the study.")
            check_version(int(file.attrs["format_version"]), VIDEO_VERSION, path)
            text = file.attrs["info"]
            text = text.encode() if isinstance(text, str) else bytes(text)
            if file.attrs.get("info_crc32") not in (None, checksum(text)):
                raise ValueError("its info fails its checksum")
            return cls(path, parse_record(EpisodeInfo, text, path))

    def check_piper(self, use: str, *, two_arms: bool = False) -> None:
        """Raises unless the episode is from a PIPER and has images. `use` is a word such as "exported"."""
        info = self.info
        if info.robot == TWO_PIPERS and not two_arms:
            raise InputError(
                f"{self.path} has two arms and robot-stack drives one, so it can be audited and exported "
                f"but not {use}; to use one arm, import it to another study with --arm left or --arm right."
            )
        joints = TWO_PIPER_JOINTS if info.robot == TWO_PIPERS else PIPER_JOINTS
        if not info.robot.startswith("piper") or info.joints != joints:
            raise InputError(
                f"{self.path} is not known to be from a PIPER, so it can be audited but not {use}; "
                "reject it or, if it is from one, undo its import and import it with --robot piper."
            )
        if not info.camera:
            raise InputError(
                f"{self.path} has no images, so it can be audited but not {use}; "
                "reject it, or undo its import and import it with its videos."
            )

    def states(self) -> Series:
        return self._series("state", "position")

    def commands(self) -> Series:
        return self._series("command", "position")

    def currents(self) -> Series | None:
        """The six motors' currents in amperes, if they were recorded."""
        with reading(self.path) as file:
            is_recorded = "motors" in file
        return self._series("motors", "current_a") if is_recorded else None

    @property
    def has_objects(self) -> bool:
        with reading(self.path) as file:
            return "objects" in file

    def objects(self) -> Series:
        """The simulator's true poses, (n, objects, 7), in the order of `info.scene.objects`."""
        return self._series("objects", "pose")

    @property
    def is_archived(self) -> bool:
        """Whether its frames are stored as video. They are read in the same way as JPEGs."""
        with reading(self.path) as file:
            return any(map(is_video, file.get("cameras", {}).values()))

    def cameras(self) -> list[str]:
        with reading(self.path) as file:
            return list(self.stored_names or file.get("cameras", ()))

    def group_name(self, camera: str) -> str:
        """Where the file has this camera's stream."""
        return f"cameras/{self.stored_names.get(camera, camera)}"

    def frame_stamps_ns(self, camera: str) -> Integers:
        with reading(self.path) as file:
            if camera not in (recorded := list(self.stored_names or file.get("cameras", ()))):
                fix = "run `augment` again" if self.info.derivation else "correct `images` in study.yaml"
                raise InputError(
                    f"{self.path} has no camera {camera!r}, only {', '.join(recorded) or 'none'}; "
                    f"{fix}, or reject the episode."
                )
            return np.asarray(file[f"{self.group_name(camera)}/stamp_ns"])

    def jpeg(self, camera: str, row: int) -> bytes:
        with reading(self.path) as file:
            return next(read_jpegs(file[self.group_name(camera)], [row]))

    def frame_count(self, camera: str) -> int:
        return len(self.frame_stamps_ns(camera))

    def jpegs(self, camera: str) -> Iterator[bytes]:
        with reading(self.path) as file:
            yield from read_jpegs(file[self.group_name(camera)], range(self.frame_count(camera)))

    def has_depth(self, camera: str) -> bool:
        with reading(self.path) as file:
            return any(f"{self.group_name(camera)}/{name}" in file for name in DEPTH_COLUMNS)

    def depths_mm(self, camera: str) -> Iterator[Depth]:
        with reading(self.path) as file:
            yield from _depths(file[self.group_name(camera)])

    def depths_m(self, camera: str) -> Iterator[Floats]:
        return (depth_mm / 1000 for depth_mm in self.depths_mm(camera))

    def image(self, camera: str, row: int = 0) -> Image:
        (image,) = self.images(camera, [row])
        return image

    def images(self, camera: str, rows: Iterable[int] | None = None) -> Iterator[Image]:
        """The camera's decoded frames at `rows`, or all of them."""
        with reading(self.path) as file:
            rows = list(range(self.frame_count(camera)) if rows is None else rows)
            yield from read_images(file[self.group_name(camera)], rows)

    def images_at(self, frames: Iterable[tuple[str, int]]) -> list[Image]:
        """The decoded frame at each camera and row. It opens the file once, as opening is slow."""
        with reading(self.path) as file:
            return [next(read_images(file[self.group_name(camera)], [row])) for camera, row in frames]

    def _series(self, group: str, column: str) -> Series:
        with reading(self.path) as file:
            series = Series(np.asarray(file[group]["stamp_ns"]), np.asarray(file[group][column]))
        return series.between(*self.span_ns) if self.span_ns else series


def is_video(camera: h5py.Group) -> bool:
    return "h264" in camera


def read_images(camera: h5py.Group, rows: Sequence[int]) -> Iterator[Image]:
    """A camera's decoded frames at `rows`, which may repeat and come in any order."""
    return _from_video(camera, rows) if is_video(camera) else _from_jpegs(camera, rows)


def read_jpegs(camera: h5py.Group, rows: Sequence[int]) -> Iterator[bytes]:
    """A camera's frames at `rows` as JPEGs: those that were recorded, or new ones if it is archived."""
    if is_video(camera):
        return map(encode_jpeg, _from_video(camera, rows))
    return checked_rows(camera, "jpeg", rows)


def _from_jpegs(camera: h5py.Group, rows: Sequence[int]) -> Iterator[Image]:
    for row, jpeg in zip(rows, checked_rows(camera, "jpeg", rows), strict=True):
        try:
            yield decode_jpeg(jpeg)
        except RobotStackError:
            raise ValueError(f"frame {row} of camera {Path(camera.name).name} is not a JPEG") from None


def _from_video(camera: h5py.Group, rows: Sequence[int]) -> Iterator[Image]:
    """Decodes up to each row from the keyframe before it, or from the last row if that is on the way."""
    is_keyframe = camera["is_keyframe"][:]
    numbers = np.arange(len(is_keyframe))
    keyframes = np.maximum.accumulate(numbers * is_keyframe)
    runs, last = [], -1
    for row in numbers[list(rows)].tolist():
        runs.append(range(last + 1 if keyframes[row] <= last <= row else keyframes[row], row + 1))
        last = row
    packets = checked_rows(camera, "h264", itertools.chain.from_iterable(runs))
    return h264.decode(itertools.islice(packets, len(run)) for run in runs)


def _depths(camera: h5py.Group) -> Iterator[Depth]:
    rows = range(len(camera["stamp_ns"]))
    if is_video(camera):
        packets, shapes = checked_rows(camera, "depth_ffv1", rows), camera["depth_shape"][:].tolist()
        yield from (ffv1.decode(packet, *shape) for packet, shape in zip(packets, shapes, strict=True))
        return
    for row, png in enumerate(checked_rows(camera, "depth_png", rows)):
        try:
            yield decode_depth(png)
        except RobotStackError:
            raise ValueError(f"depth frame {row} of camera {Path(camera.name).name} is not a PNG") from None


def checksum(content: bytes) -> np.uint32:
    return np.uint32(zlib.crc32(content))


def checked_rows(camera: h5py.Group, name: str, rows: Iterable[int]) -> Iterator[bytes]:
    """Yields rows of encoded frames, and checks our CRC of each, as HDF5's checksums skip such rows."""
    dataset = camera[name]
    sums = camera[f"{name}_crc32"][:] if f"{name}_crc32" in camera else None
    rows, start = list(rows), 0
    block: Sequence[NDArray[np.uint8]] = []
    for place, row in enumerate(rows):
        if not start <= row < start + len(block):  # A read costs much the same for one row as for a few.
            is_run = rows[place + 1 : place + 2] == [row + 1] and 0 <= row < len(dataset)
            start, block = row, dataset[row : row + _BLOCK_ROWS] if is_run else [dataset[row]]
        content = block[row - start].tobytes()
        if sums is not None and checksum(content) != sums[row]:
            raise ValueError(f"row {row} of {dataset.name[1:]} fails its checksum")
        yield content


@contextmanager
def reading(path: Path, opened: BinaryIO | None = None) -> Iterator[h5py.File]:
    try:
        with h5py.File(opened or path, "r", locking=False) as file:  # Episodes are never changed in place.
            yield file
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, MemoryError) as error:
        text = one_line(error)
        raise damaged(path, next((plain for sign, plain in _CAUSES.items() if sign in text), text)) from None


def damaged(path: Path, cause: str) -> DamagedError:
    return DamagedError(f"{path} is damaged ({cause}); restore it from a copy, or move it out of the study.")
