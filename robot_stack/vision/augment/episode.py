"""Describes an augmented episode that is still to be made, and writes its file."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from robot_stack.datasets.episode import EpisodeFile, reading
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.info import Derivation, EpisodeInfo
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.design.scene import Scene
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.messages import Frame


@dataclass(frozen=True)
class AugmentedEpisode:
    source: EpisodeFile
    method: str
    cell: Cell
    camera: str
    instruction: str
    scene: Scene | None
    options: dict[str, JsonValue] = field(default_factory=dict)
    """Every choice of the user's that changes the images. It is part of the id."""
    objects: tuple[str, ...] = ()
    calibration: Calibration | None = None
    """The calibration of `camera`, if the source episode does not hold it."""
    held_out: bool = False

    @cached_property
    def id(self) -> str:
        """A digest of the request, so that a resumed run can tell which episodes exist already."""
        source = self.source.info
        request = [source.id, source.tags, source.instruction, source.camera, self.method, dict(self.cell)]
        text = json.dumps([*request, self.instruction, self.options, self.held_out], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def staged(self, staging: Path) -> Path:
        return staging / f"{self.id}.h5"

    def write(self, staging: Path, jpegs: Iterable[bytes], timed_as: str) -> None:
        """Writes the file atomically. `jpegs` take the timestamps of the source's camera `timed_as`."""
        with EpisodeWriter(staging / f"{uuid.uuid4().hex}.draft") as writer:
            with reading(self.source.path) as file:
                has_objects = self.scene is not None and "objects" in file
                for name in ("state", "command", "objects") if has_objects else ("state", "command"):
                    writer.copy(file[name])
                group = file[f"cameras/{timed_as}"]
                columns = [group[name][:] for name in ("stamp_ns", "arrival_ns", "number")]
            for stamp_ns, arrival_ns, number, jpeg in zip(*columns, jpegs, strict=True):
                writer.add_frame(self.camera, Frame(int(stamp_ns), int(number), jpeg), int(arrival_ns))
            writer.commit(self._info(timed_as), self.staged(staging))

    def _info(self, timed_as: str) -> EpisodeInfo:
        info, found = self.source.info, self.source.info.measurements
        calibration = self.calibration or info.calibration.get(self.camera)
        measurements = found and found.model_copy(update={"cameras": {self.camera: found.cameras[timed_as]}})
        changes = {
            "id": self.id,
            "tags": dict(self.cell),
            "instruction": self.instruction,
            "camera": self.camera,
            "scene": self.scene,
            "calibration": {self.camera: calibration} if calibration else {},
            "devices": {name: each for name, each in info.devices.items() if name == self.camera},
            "views": {name: each for name, each in info.views.items() if name == self.camera},
            "measurements": measurements,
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
        return info.model_copy(update=changes)


Episodes = Sequence[AugmentedEpisode]


def sources_of(store: EpisodeStore) -> list[EpisodeFile]:
    """The original demos that have images. Those of held-out cells are left out, as they would leak."""
    entries = (entry for entry in store.originals() if entry.camera and not store.is_held_out(entry.tags))
    return list(map(store.open_entry, entries))


def stable_random(*key: object) -> int:
    """A pseudo-random integer that depends only on `key`."""
    return int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest()[:8], "big")
