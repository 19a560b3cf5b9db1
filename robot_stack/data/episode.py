"""Reads an episode file. docs/formats.md is the specification."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import decode_jpeg
from robot_stack.core.records import check_version, parse_record
from robot_stack.core.types import Floats, Image, Integers
from robot_stack.data.info import EpisodeInfo

FORMAT = "robot-stack/episode"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Series:
    stamps_ns: Integers
    values: Floats


@dataclass(frozen=True)
class Episode:
    """A committed episode. Its streams are read from the file when asked for."""

    path: Path
    info: EpisodeInfo

    @classmethod
    def open(cls, path: Path) -> "Episode":
        with _reading(path) as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(f"{path} is not a robot-stack episode; move it out of the study.")
            check_version(int(file.attrs["format_version"]), FORMAT_VERSION, path)
            return cls(path, parse_record(EpisodeInfo, file.attrs["info"], path))

    def states(self) -> Series:
        return self._series("state", "position")

    def commands(self) -> Series:
        return self._series("command", "position")

    @property
    def has_objects(self) -> bool:
        with _reading(self.path) as file:
            return "objects" in file

    def objects(self) -> Series:
        """The twin's true poses, (n, objects, 7), in the order of `info.scene.objects`."""
        return self._series("objects", "pose")

    def cameras(self) -> list[str]:
        with _reading(self.path) as file:
            return list(file["cameras"])

    def frame_stamps_ns(self, camera: str) -> Integers:
        with _reading(self.path) as file:
            return np.asarray(file[f"cameras/{camera}/stamp_ns"])

    def images(self, camera: str, rows: Iterable[int]) -> Iterator[Image]:
        with _reading(self.path) as file:
            jpegs = file[f"cameras/{camera}/jpeg"]
            for row in rows:
                try:
                    yield decode_jpeg(jpegs[row].tobytes())
                except RobotStackError:
                    raise ValueError(f"frame {row} of camera {camera} is not a JPEG") from None

    def _series(self, group: str, column: str) -> Series:
        with _reading(self.path) as file:
            return Series(np.asarray(file[group]["stamp_ns"]), np.asarray(file[group][column]))


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:  # Episodes never change.
            yield file
    except (OSError, KeyError, ValueError) as error:
        raise RobotStackError(
            f"{path} is damaged ({error}); restore it from a copy, or move it out of the study."
        ) from None
