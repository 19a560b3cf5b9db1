"""The reference images of a study's viewpoints. A new one is added, and none is replaced."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from robot_stack.core.errors import RobotStackError
from robot_stack.core.files import write_atomically
from robot_stack.core.images import decode_jpeg
from robot_stack.core.types import Image
from robot_stack.robot.config.rig import RigSpec


@dataclass(frozen=True)
class ReferenceImages:
    folder: Path

    def numbers(self, cameras: Iterable[str]) -> dict[str, int]:
        """The number of the newest reference image, for each camera that has one."""
        stems = {
            name: (path.stem for path in (self.folder / name).glob("[0-9]" * 4 + ".jpg")) for name in cameras
        }
        return {name: number for name, each in stems.items() if (number := max(map(int, each), default=0))}

    def path(self, camera: str, number: int) -> Path:
        return self.folder / camera / f"{number:04d}.jpg"

    def references(self, cameras: Iterable[str]) -> dict[str, Image]:
        return {name: _read(self.path(name, number)) for name, number in self.numbers(cameras).items()}

    def outdated(self, rig: RigSpec) -> list[str]:
        """The cameras whose hand-eye calibration is from before they were last moved."""
        return [
            name
            for name, number in self.numbers(rig.cameras).items()
            if number > 1
            and (hand_eye := rig.measured_of(name).hand_eye)
            and hand_eye.at.timestamp() < self.path(name, number).stat().st_mtime
        ]

    def add(self, camera: str, jpeg: bytes) -> Path:
        path = self.path(camera, self.numbers([camera]).get(camera, 0) + 1)
        write_atomically(path, jpeg)
        return path


def _read(path: Path) -> Image:
    try:
        return decode_jpeg(path.read_bytes())
    except RobotStackError:
        raise RobotStackError(f"{path} is damaged; restore it from a copy, or delete it.") from None
