"""One augmented episode: what it is to be, and its file."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from robot_stack.datasets.episode import EpisodeFile, reading
from robot_stack.datasets.info import Derivation, EpisodeInfo
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.design.scene import Scene
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.messages import Frame


@dataclass(frozen=True)
class Derived:
    source: EpisodeFile
    method: str
    cell: Cell
    camera: str
    instruction: str
    scene: Scene | None
    options: dict[str, JsonValue] = field(default_factory=dict)
    """Whatever the user chose that changes its images."""
    objects: tuple[str, ...] = ()
    calibration: Calibration | None = None
    """Of a camera that its source does not know."""
    held_out: bool = False

    @cached_property
    def id(self) -> str:
        """The same request gives the same id, which is how a run knows what is done."""
        source = self.source.info
        request = [source.id, source.tags, source.instruction, source.camera, self.method, dict(self.cell)]
        text = json.dumps([*request, self.instruction, self.options, self.held_out], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def staged(self, stage: Path) -> Path:
        return stage / f"{self.id}.h5"

    def write(self, stage: Path, jpegs: Iterable[bytes], timed_as: str) -> None:
        """With an image for each of the source's camera `timed_as`. The file appears whole."""
        with EpisodeWriter(stage / f"{uuid.uuid4().hex}.draft") as writer:
            with reading(self.source.path) as file:
                for name in (
                    "state",
                    "command",
                    *["objects"] * (self.scene is not None and "objects" in file),
                ):
                    writer.copy(file[name])
                columns = [
                    file[f"cameras/{timed_as}/{name}"][:] for name in ("stamp_ns", "arrival_ns", "number")
                ]
            for stamp_ns, arrival_ns, number, jpeg in zip(*columns, jpegs, strict=True):
                writer.add_frame(self.camera, Frame(int(stamp_ns), int(number), jpeg), int(arrival_ns))
            writer.commit(self._info(timed_as), self.staged(stage))

    def _info(self, timed_as: str) -> EpisodeInfo:
        info, found = self.source.info, self.source.info.measurements
        calibration = self.calibration or info.calibration.get(self.camera)
        return info.model_copy(
            update={
                "id": self.id,
                "tags": dict(self.cell),
                "instruction": self.instruction,
                "camera": self.camera,
                "scene": self.scene,
                "calibration": {self.camera: calibration} if calibration else {},
                "devices": {name: each for name, each in info.devices.items() if name == self.camera},
                "views": {name: each for name, each in info.views.items() if name == self.camera},
                "measurements": found
                and found.model_copy(update={"cameras": {self.camera: found.cameras[timed_as]}}),
                "origin": None,
                "set_aside": None,
                "derivation": Derivation(
                    source=info.id,
                    method=self.method,
                    source_tags=info.tags,
                    source_instruction=info.instruction,
                    held_out=self.held_out,
                    objects=self.objects,
                    options=self.options,
                ),
            }
        )


def sources_of(study: Study) -> list[EpisodeFile]:
    """The episodes with images. One in a held-out cell lends none, as they would leak into training."""
    entries = (
        entry for entry in study.store.originals() if entry.camera and not study.store.protects(entry.tags)
    )
    return [study.store.open_entry(entry) for entry in entries]


def draw(*key: object) -> int:
    """A choice that depends on nothing but its key."""
    return int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest()[:8], "big")
