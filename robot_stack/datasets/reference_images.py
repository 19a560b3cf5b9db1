"""The reference images of a study's viewpoints. A new one is added, and none is replaced."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from robot_stack.core.errors import RobotStackError
from robot_stack.core.files import write_atomically
from robot_stack.core.images import decode_jpeg
from robot_stack.core.types import Image
from robot_stack.robot.config.measured import position_of, view_name
from robot_stack.robot.config.rig import RigSpec

_UNMOVED: Mapping[str, str] = {}


@dataclass(frozen=True)
class ReferenceImages:
    """Each view has its own images. A view is a camera, or a camera at one position: see `view_name`."""

    folder: Path
    renamed: Callable[[str], str] = str
    """Gives the present name of a view. Its folder keeps the name that it was made with."""

    def numbers(self, cameras: Iterable[str], positions: Mapping[str, str] = _UNMOVED) -> dict[str, int]:
        """The number of the newest reference image, for each camera that has one at its position."""
        newest = {name: self._newest_number(view_name(name, positions.get(name))) for name in cameras}
        return {name: number for name, number in newest.items() if number}

    def path(self, view: str, number: int) -> Path:
        return self._folder_of(view) / f"{number:04d}.jpg"

    def newest(self, camera: str, position: str | None = None) -> Path | None:
        view = view_name(camera, position)
        return self.path(view, number) if (number := self._newest_number(view)) else None

    def references(self, cameras: Iterable[str], positions: Mapping[str, str] = _UNMOVED) -> dict[str, Image]:
        return {
            name: read_reference(path) for name in cameras if (path := self.newest(name, positions.get(name)))
        }

    def by_position(self, camera: str) -> dict[str, Image]:
        """The camera's reference image at each tripod position that has one."""
        views = sorted(self.renamed(each.name) for each in self.folder.glob("*@*"))
        positions = filter(None, (position_of(view) for view in views if view.startswith(f"{camera}@")))
        return {each: read_reference(path) for each in positions if (path := self.newest(camera, each))}

    def outdated(self, rig: RigSpec, positions: Mapping[str, str] = _UNMOVED) -> list[str]:
        """The cameras whose hand-eye calibration is from before their reference image was last replaced."""
        return [
            name
            for name, number in self.numbers(rig.cameras, positions).items()
            if number > 1
            and (hand_eye := rig.measured_of(name).hand_eye_at(positions.get(name)))
            and hand_eye.at.timestamp()
            < self.path(view_name(name, positions.get(name)), number).stat().st_mtime
        ]

    def add(self, view: str, jpeg: bytes, taken_at: datetime | None = None) -> Path:
        """The file's time says when the image was taken, which is now by default."""
        path = self.path(view, self._newest_number(view) + 1)
        write_atomically(path, jpeg)
        if taken_at is not None:
            os.utime(path, (int(taken_at.timestamp()),) * 2)
        return path

    def _folder_of(self, view: str) -> Path:
        same = (
            each for each in sorted(self.folder.glob("*/")) if self.renamed(each.name) == self.renamed(view)
        )
        return next(same, self.folder / view)

    def _newest_number(self, view: str) -> int:
        return max((int(path.stem) for path in self._folder_of(view).glob("[0-9]" * 4 + ".jpg")), default=0)


def read_reference(path: Path) -> Image:
    try:
        return decode_jpeg(path.read_bytes())
    except RobotStackError:
        raise RobotStackError(f"{path} is damaged; restore it from a copy, or delete it.") from None
