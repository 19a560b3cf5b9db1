"""`export.json`: the options of an export and the origin of each episode, which the formats cannot hold."""

import hashlib
import zlib
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.exporters.clip import ExportClip, Size
from robot_stack.datasets.info import Correction, Derivation
from robot_stack.design.image_slots import MAIN_IMAGE
from robot_stack.robot.models import ModelName

SIDECAR_FILE = "export.json"
FORMAT_VERSION = 1

_FOR_IMPORT: dict[str, Any] = {
    "factors": True,
    "camera_factor": True,
    "episodes": {"__all__": {"robot", "arm_model", "actions_crc32", "derivation", "correction"}},
}
"""Keys that are left out of the id, because older exports lack them and must keep their ids."""
_SLOT_KEYS = ("images", "image_sizes")


class _WithSlots(Record):
    @model_serializer(mode="wrap")
    def _omit_empty_slots(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An export of `main` alone keeps the keys, and so the id, that it had before there were slots."""
        return {key: value for key, value in serialize(self).items() if value or key not in _SLOT_KEYS}


class ExportedEpisode(_WithSlots):
    episode_index: int
    source: str
    """The id of the study's episode."""
    camera: str
    images: dict[str, str] = Field(default_factory=dict)
    """The camera of each image slot, unless `main` is the only slot. Read it through `image_slots`."""
    second_view: bool
    tags: dict[str, str]
    instruction: str
    trim: tuple[int, int]
    """The first step kept, and the one after the last."""
    source_steps: int
    robot: str | None = None
    arm_model: ModelName | None = None
    actions_crc32: int | None = None
    derivation: Derivation | None = None
    correction: Correction | None = None

    @classmethod
    def of(cls, index: int, clip: ExportClip) -> "ExportedEpisode":
        return cls(
            episode_index=index,
            source=clip.view.episode.info.id,
            camera=clip.view.camera,
            images={} if list(clip.view.image_slots) == [MAIN_IMAGE] else dict(clip.view.image_slots),
            second_view=clip.view.label == "second_view",
            tags=dict(clip.view.cell),
            instruction=clip.instruction,
            trim=(clip.kept.start, clip.kept.stop),
            source_steps=clip.source_steps,
            robot=clip.view.episode.info.robot,
            arm_model=clip.view.episode.info.arm_model,
            actions_crc32=_checksum(clip.actions),
            derivation=clip.view.episode.info.derivation,
            correction=clip.view.episode.info.correction,
        )

    @property
    def image_slots(self) -> dict[str, str]:
        return self.images or {MAIN_IMAGE: self.camera}

    def describes(self, actions: NDArray[Any]) -> bool:
        """Whether these are the actions that were exported. False after an edit or a renumbering."""
        start, stop = self.trim
        return len(actions) == stop - start and self.actions_crc32 in (None, _checksum(actions))


class Sidecar(_WithSlots):
    format_version: int = FORMAT_VERSION
    format: str
    video: bool
    rate_hz: float
    image_size: Size = Field(alias="picture_size")
    """Of the first image slot."""
    image_sizes: dict[str, Size] = Field(default_factory=dict)
    """Of each image slot, unless `main` is the only one. Read it through `slot_sizes`."""
    nearly_constant: tuple[str, ...]
    factors: dict[str, Literal["task", "nuisance"]] = Field(default_factory=dict)
    camera_factor: str | None = None
    episodes: tuple[ExportedEpisode, ...]

    @classmethod
    def read(cls, path: Path) -> "Sidecar":
        return parse_record(cls, path.read_bytes(), path, version=FORMAT_VERSION)

    @property
    def slot_sizes(self) -> dict[str, Size]:
        return self.image_sizes or {MAIN_IMAGE: self.image_size}

    @property
    def id(self) -> str:
        """A hash that identifies the export's content, since episodes never change."""
        return hashlib.sha256(self.model_dump_json(exclude=_FOR_IMPORT).encode()).hexdigest()


def _checksum(actions: NDArray[Any]) -> int:
    return zlib.crc32(actions.astype("<f4").tobytes())
