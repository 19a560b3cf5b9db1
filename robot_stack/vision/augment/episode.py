"""Describes an augmented episode that is still to be made, and writes its file."""

import hashlib
import json
import uuid
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from robot_stack.core.errors import InputError
from robot_stack.datasets import log
from robot_stack.datasets.episode import EpisodeFile, reading
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.info import Derivation, EpisodeInfo
from robot_stack.datasets.renames import Renames, reverse
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.design.scene import Scene
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.messages import Frame


@dataclass(frozen=True)
class Footage:
    """One camera's images for a new episode."""

    jpegs: Iterable[bytes]
    timed_as: str
    """The camera of the source episode whose timestamps they take."""


@dataclass(frozen=True)
class AugmentedEpisode:
    source: EpisodeFile
    method: str
    cell: Cell
    image_slots: dict[str, str]
    instruction: str
    scene: Scene | None
    options: dict[str, JsonValue] = field(default_factory=dict)
    """Every choice of the user's that changes the images. It is part of the id."""
    objects: tuple[str, ...] = ()
    synthesised: Mapping[str, Calibration | None] = field(default_factory=dict)
    """The cameras whose views are synthesised. Their calibrations replace those in the source episode."""
    camera_positions: Mapping[str, str] = field(default_factory=dict)
    held_out: bool = False
    known_id: str | None = None
    """The id that it was first made under, if the study has had it."""

    @cached_property
    def id(self) -> str:
        """A digest of the request, so that a resumed run can tell which episodes exist already."""
        if self.known_id:
            return self.known_id
        source = self.source.info
        request = [source.id, source.tags, source.instruction, source.camera, self.method, dict(self.cell)]
        slots = [self.image_slots] if len(self.image_slots) > 1 else []  # One-image ids were released so.
        text = json.dumps([*request, self.instruction, self.options, self.held_out, *slots], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def recognised(self, known: Container[str], renames: Renames) -> "AugmentedEpisode":
        """Takes the id that this request had before some of the renames, if that id is `known`."""
        forms = {self.id: self}
        for step in reversed(renames.steps):
            forms |= {earlier.id: earlier for earlier in (each._before(step) for each in forms.values())}
        return replace(self, known_id=next((each for each in forms if each in known), None))

    def _before(self, step: log.Renamed) -> "AugmentedEpisode":
        back = Renames((reverse(step),))
        return replace(
            self,
            source=replace(self.source, info=back.info(self.source.info)),
            cell=Cell(back.tags(self.cell)),
            image_slots={slot: back.camera(name) for slot, name in self.image_slots.items()},
            instruction=back.instruction(self.instruction, self.cell),
            options={key: step.old if each == step.new else each for key, each in self.options.items()},
        )

    def staged(self, staging: Path) -> Path:
        return staging / f"{self.id}.h5"

    def write(self, staging: Path, edited: Mapping[str, Footage]) -> None:
        """Writes the file atomically. A slot whose camera is not in `edited` keeps its recorded images."""
        footage = {
            camera: edited.get(camera) or Footage(self.source.jpegs(camera), camera)
            for camera in self.image_slots.values()
        }
        with EpisodeWriter(staging / f"{uuid.uuid4().hex}.draft") as writer:
            with reading(self.source.path) as file:
                has_objects = self.scene is not None and "objects" in file
                for name in ("state", "command", "objects") if has_objects else ("state", "command"):
                    writer.copy(file[name])
            for camera, each in footage.items():
                with reading(self.source.path) as file:
                    group = file[self.source.group_name(each.timed_as)]
                    columns = [group[name][:] for name in ("stamp_ns", "arrival_ns", "number")]
                for stamp_ns, arrival_ns, number, jpeg in zip(*columns, each.jpegs, strict=True):
                    writer.add_frame(camera, Frame(int(stamp_ns), int(number), jpeg), int(arrival_ns))
            writer.commit(self._info(footage), self.staged(staging))

    def _info(self, footage: Mapping[str, Footage]) -> EpisodeInfo:
        info, measurements = self.source.info, self.source.info.measurements
        if measurements:
            timings = {camera: measurements.cameras[each.timed_as] for camera, each in footage.items()}
            measurements = measurements.model_copy(update={"cameras": timings})

        def shown(by_camera: Mapping[str, object]) -> dict[str, object]:
            return {name: each for name, each in by_camera.items() if name in footage and each is not None}

        changes = {
            "id": self.id,
            "tags": dict(self.cell),
            "instruction": self.instruction,
            "scene": self.scene,
            "calibration": shown({**info.calibration, **self.synthesised}),
            "wrist_cameras": tuple(name for name in info.wrist_cameras if name in footage),
            "wrist_calibration": shown(info.wrist_calibration),
            "camera_positions": shown({**info.camera_positions, **self.camera_positions}),
            "devices": shown(info.devices),
            "views": shown({**info.views, **dict.fromkeys(self.synthesised)}),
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
        return info.model_copy(update=changes).with_image_slots(self.image_slots)


Episodes = Sequence[AugmentedEpisode]


def sources_of(store: EpisodeStore) -> list[EpisodeFile]:
    """The original demos that have images. Those of held-out cells are left out, as they would leak."""
    entries = (entry for entry in store.originals() if entry.camera and not store.is_held_out(entry.tags))
    return [store.open_entry(replace(entry, span=None)) for entry in entries]  # A copy follows later trims.


def cameras_of(demo: EpisodeFile) -> list[str]:
    """The cameras that fill a demo's image slots, each once."""
    return list(dict.fromkeys(demo.info.image_slots.values()))


def refuse_wrist_slots(demo: EpisodeFile, swapped: str) -> None:
    """For a swap that only works under a fixed camera, and would leave a wrist image contradicting it."""
    for slot, camera in demo.info.image_slots.items():
        if camera in demo.info.wrist_cameras:
            raise InputError(
                f"The image {slot} of {demo.path.stem} comes from the wrist camera {camera}, where the "
                f"{swapped} cannot be swapped, so it would still show the old one. Record the missing cells "
                "with `robot-stack bridge`, or keep only fixed cameras under `images` in study.yaml."
            )


def stable_random(*key: object) -> int:
    """A pseudo-random integer that depends only on `key`."""
    return int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest()[:8], "big")
