"""The results of `calibrate hand-eye` and `calibrate latency`, as docs/reference/formats.md specifies."""

import re
from datetime import datetime, timezone
from pathlib import Path
from typing import ClassVar, TypeVar
from urllib.parse import quote, unquote

from pydantic import Field

from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically
from robot_stack.core.records import Record, parse_record
from robot_stack.robot.calibration import AnyCalibration, Intrinsics
from robot_stack.robot.models import ModelName

FORMAT_VERSION = 1
_MAX_BYTES = 64 * 1024
_UNSAFE_IN_FILE_NAMES = re.compile(r"[%/\\\x00-\x1f]")


def view_name(camera: str, position: str | None = None) -> str:
    """Names the files of a camera, or of a camera at one tripod position: `left`, or `scene@near`."""
    if position is None:
        return camera
    return f"{camera}@{_UNSAFE_IN_FILE_NAMES.sub(lambda found: quote(found[0], safe=''), position)}"


def position_of(view: str) -> str | None:
    """The position in a `view_name`."""
    return unquote(view.partition("@")[2]) or None


class Measurement(Record):
    suffix: ClassVar[str]

    format_version: int = FORMAT_VERSION
    at: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    device: str
    """The camera's serial number or path. The result is void for any other."""
    emulated: bool
    width: int
    height: int
    residual_px: float
    cautions: tuple[str, ...] = ()

    @classmethod
    def path(cls, folder: Path, view: str) -> Path:
        return folder / f"{view}.{cls.suffix}.json"

    def save(self, folder: Path, view: str) -> None:
        path = self.path(folder, view)
        if path.exists():
            write_atomically(path.with_suffix(".json.bak"), path.read_bytes())
        write_atomically(path, self.model_dump_json(indent=2).encode() + b"\n")


class HandEye(Measurement):
    suffix = "hand-eye"

    calibration: AnyCalibration
    position: str | None = None
    """The tripod position at which it was measured."""
    arm_model: ModelName = "piper"
    """Whose kinematics the fit used. The result is void for any other."""
    residual_m: float
    views: int

    @classmethod
    def image_path(cls, folder: Path, view: str) -> Path:
        """What the camera saw from a tripod position. It guides the camera back to where it was measured."""
        return cls.path(folder, view).with_suffix(".jpg")

    @classmethod
    def measured_positions(cls, folder: Path, camera: str) -> list[str]:
        files = sorted(folder.glob(cls.path(folder, f"{camera}@?*").name))
        return [position_of(path.name.removesuffix(f".{cls.suffix}.json")) or "" for path in files]


class Latency(Measurement):
    suffix = "latency"

    latency_s: float = Field(ge=-1, le=1)
    frames: int


M = TypeVar("M", bound=Measurement)


def read_measurement(kind: type[M], folder: Path, view: str) -> M | None:
    path = kind.path(folder, view)
    if not path.is_file():
        return None
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is too large to be a calibration; delete it, and calibrate again.")
    return parse_record(kind, path.read_bytes(), path, version=FORMAT_VERSION)


class Measured(Record):
    """All that the files beside a rig file say of one of its cameras."""

    intrinsics: Intrinsics | None = None
    hand_eye: HandEye | None = None
    positions: dict[str, HandEye] = Field(default_factory=dict)
    """The calibration at each tripod position."""
    latency: Latency | None = None

    def hand_eye_at(self, position: str | None) -> HandEye | None:
        """One position's calibration never stands in for another's."""
        return self.hand_eye if position is None else self.positions.get(position)

    @property
    def latency_s(self) -> float:
        return self.latency.latency_s if self.latency else 0.0
