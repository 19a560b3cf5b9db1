"""`export.json`: the options of an export and the origin of each episode, which the formats cannot hold."""

import hashlib
import zlib
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.exporters.clip import ExportClip
from robot_stack.datasets.info import Derivation

SIDECAR_FILE = "export.json"
FORMAT_VERSION = 1
IMAGE_NAME = "main"
"""What every format calls the one exported camera."""

_FOR_IMPORT: dict[str, Any] = {
    "factors": True,
    "camera_factor": True,
    "episodes": {"__all__": {"robot", "actions_crc32", "derivation"}},
}
"""Keys that are left out of the id, because older exports lack them and must keep their ids."""


class ExportedEpisode(Record):
    episode_index: int
    source: str
    """The id of the study's episode."""
    camera: str
    second_view: bool
    tags: dict[str, str]
    instruction: str
    trim: tuple[int, int]
    """The first step kept, and the one after the last."""
    source_steps: int
    robot: str | None = None
    actions_crc32: int | None = None
    derivation: Derivation | None = None

    @classmethod
    def of(cls, index: int, clip: ExportClip) -> "ExportedEpisode":
        return cls(
            episode_index=index,
            source=clip.view.episode.info.id,
            camera=clip.view.camera,
            second_view=clip.view.label == "second_view",
            tags=dict(clip.view.cell),
            instruction=clip.instruction,
            trim=(clip.kept.start, clip.kept.stop),
            source_steps=clip.source_steps,
            robot=clip.view.episode.info.robot,
            actions_crc32=_checksum(clip.actions),
            derivation=clip.view.episode.info.derivation,
        )

    def describes(self, actions: NDArray[Any]) -> bool:
        """Whether these are the actions that were exported. False after an edit or a renumbering."""
        start, stop = self.trim
        return len(actions) == stop - start and self.actions_crc32 in (None, _checksum(actions))


class Sidecar(Record):
    format_version: int = FORMAT_VERSION
    format: str
    video: bool
    rate_hz: float
    image_size: tuple[int, int] = Field(alias="picture_size")
    nearly_constant: tuple[str, ...]
    factors: dict[str, Literal["task", "nuisance"]] = Field(default_factory=dict)
    camera_factor: str | None = None
    episodes: tuple[ExportedEpisode, ...]

    @classmethod
    def read(cls, path: Path) -> "Sidecar":
        return parse_record(cls, path.read_bytes(), path, version=FORMAT_VERSION)

    @property
    def id(self) -> str:
        """A hash that identifies the export's content, since episodes never change."""
        return hashlib.sha256(self.model_dump_json(exclude=_FOR_IMPORT).encode()).hexdigest()


def _checksum(actions: NDArray[Any]) -> int:
    return zlib.crc32(actions.astype("<f4").tobytes())
