"""What an export holds and where each episode came from, which neither format has a place for."""

import hashlib
from typing import Literal

from robot_stack.core.records import Record
from robot_stack.export.clip import Clip

SIDECAR_FILE = "export.json"
FORMAT_VERSION = 1

Format = Literal["lerobot", "aloha"]


class Origin(Record):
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

    @classmethod
    def of(cls, index: int, clip: Clip) -> "Origin":
        return cls(
            episode_index=index,
            source=clip.view.episode.info.id,
            camera=clip.view.camera,
            second_view=clip.view.is_second,
            tags=dict(clip.view.cell),
            instruction=clip.instruction,
            trim=(clip.kept.start, clip.kept.stop),
            source_steps=clip.source_steps,
        )


class Sidecar(Record):
    format_version: int = FORMAT_VERSION
    format: Format
    video: bool
    rate_hz: float
    picture_size: tuple[int, int]
    nearly_constant: tuple[str, ...]
    episodes: tuple[Origin, ...]

    @property
    def id(self) -> str:
        """Episodes never change, so this stands for the whole export."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
