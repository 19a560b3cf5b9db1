"""A checkpoint's manifest: what the policy was trained on, and which inputs and outputs it has.

People write manifests by hand for other servers, so an unknown key is an error.
"""

import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, JsonValue, field_validator, model_validator

from robot_stack.core import files
from robot_stack.core.config import Settings
from robot_stack.core.errors import InputError, unknown
from robot_stack.core.grouping import group_by
from robot_stack.core.images import Resize
from robot_stack.core.records import parse_record
from robot_stack.datasets.conventions import Conventions, ManifestSection
from robot_stack.datasets.paths import StudyPaths
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import MAIN_IMAGE, factor_of
from robot_stack.design.spec import Design
from robot_stack.robot.joints import JointLayout

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
MAX_BYTES = 16 * 2**20

IMAGE_KEY = "observation/image"
STATE_KEY = "observation/state"
PROMPT_KEY = "prompt"
ACTIONS_KEY = "actions"

_Side = Annotated[int, Field(ge=16, le=2048)]
ImageSize = _Side | tuple[_Side, _Side]
"""The side of a square, or a height and a width."""
_KeyName = Annotated[str, Field(min_length=1)]
_KeyPath = Annotated[tuple[_KeyName, ...], Field(min_length=1)]
CellLabel = Literal["seen", "second_view", "synthetic", "unseen"]
UNKNOWN_LABEL = "?"
"""A draft has this for a cell that only its user can label. It is refused when the manifest is read."""


def wire_key(slot: str) -> str:
    """The key of a slot's image in a request, named as openpi does: `observation/wrist_image`."""
    return IMAGE_KEY if slot == MAIN_IMAGE else f"observation/{slot}_image"


def _slot_of(key: str) -> str:
    match = re.fullmatch(r"observation/(\w+)_image", key)
    return match[1] if match else MAIN_IMAGE


def _cameras(names: Collection[str]) -> str:
    worded = (f"chosen by {factor}" if (factor := factor_of(name)) else name for name in names)
    return f"the camera{'s' * (len(names) > 1)} {', '.join(worded)}"


class LabelledCell(Settings):
    factors: dict[str, str]
    label: CellLabel
    count: int = Field(default=0, ge=0)
    """The number of training episodes in the cell. Each camera view of an episode counts once."""

    @field_validator("label", mode="before")
    @classmethod
    def _is_filled_in(cls, label: object) -> object:
        if label == UNKNOWN_LABEL:
            raise ValueError(
                f'a cell still has the label "{UNKNOWN_LABEL}"; write "seen" if the policy was trained on '
                'that cell, and "unseen" if it was not.'
            )
        return label


def label_cells(design: Design, views: Iterable[tuple[Cell, CellLabel]]) -> tuple[LabelledCell, ...]:
    return label_listed_cells(design.base_cells, views, design.held_out_cells)


def label_listed_cells(
    first: Iterable[Cell], views: Iterable[tuple[Cell, CellLabel]], last: Iterable[Cell] = ()
) -> tuple[LabelledCell, ...]:
    """Labels each cell by its least synthetic training data, in the order of `CellLabel`.

    The cells in `first` and `last` are listed even if they have no data.
    """
    found: defaultdict[Cell, Counter[CellLabel]] = defaultdict(Counter)
    for cell, label in views:
        found[cell][label] += 1
    return tuple(
        LabelledCell(
            factors=dict(cell),
            label=min(found[cell], key=get_args(CellLabel).index, default="unseen"),
            count=found[cell].total(),
        )
        for cell in dict.fromkeys([*first, *found, *last])
    )


def merge_cells(cells: Iterable[LabelledCell]) -> tuple[LabelledCell, ...]:
    """Lists each cell once, with the sum of its counts and its least synthetic label."""
    return tuple(
        LabelledCell(
            factors=dict(cell),
            label=min((each.label for each in same), key=get_args(CellLabel).index),
            count=sum(each.count for each in same),
        )
        for cell, same in group_by(cells, lambda each: Cell(each.factors)).items()
    )


class Manifest(ManifestSection):
    written_if_used = ("keys", "history", "cameras")

    format_version: int = FORMAT_VERSION
    id: str = Field(min_length=1)
    """Changes whenever the weights do. For a checkpoint from `train` it is a SHA-256 digest."""
    kind: str = "external"
    rate_hz: float = Field(ge=1, le=200)
    image_size: ImageSize | dict[str, ImageSize]
    """For all images, or for each by its key."""
    resize: Resize = "area"
    images: tuple[str, ...] = (IMAGE_KEY,)
    """The keys of the images that each request must hold."""
    keys: dict[str, _KeyName | _KeyPath] = Field(default_factory=dict)
    """The policy's own name for each key that it calls otherwise. A list is a path into nested maps."""
    history: int = Field(default=1, ge=1, le=16)
    """How many consecutive steps' observations it takes, the present one included."""
    replan_steps: int = Field(ge=1)
    """How many steps pass between two requests."""
    conventions: Conventions = Conventions()
    cells: tuple[LabelledCell, ...]
    episodes: tuple[str, ...] = ()
    cameras: dict[str, str] = Field(default_factory=dict)
    """The study's `images` at the time of training."""
    recipe: dict[str, JsonValue] = Field(default_factory=dict)
    """The train config, under the name that it was released with."""

    @property
    def joints(self) -> JointLayout:
        """The columns of the policy's states and actions."""
        return JointLayout(self.conventions.columns)

    @property
    def image_slots(self) -> tuple[str, ...]:
        """The slots whose images the policy needs. The first shows the scene."""
        return tuple(sorted(map(_slot_of, self.images), key=lambda slot: slot != MAIN_IMAGE))

    def image_shape(self, slot: str) -> tuple[int, int]:
        """The height and width at which the policy takes this slot's image."""
        size = self.image_size[wire_key(slot)] if isinstance(self.image_size, dict) else self.image_size
        return (size, size) if isinstance(size, int) else size

    def key_path(self, key: str) -> tuple[str, ...]:
        """Where the policy's own messages hold what the protocol calls `key`."""
        name = self.keys.get(key, key)
        return (name,) if isinstance(name, str) else name

    def cameras_from(self, slots: Mapping[str, str], policy: str = "The policy") -> dict[str, str]:
        """The camera for each of the policy's slots, given a study's or an episode's `slots`.

        Where no slot is called `main`, the first stands in for it, so a one-image policy fits every study.
        """
        spare = [camera for slot, camera in list(slots.items())[:1] if slot not in self.image_slots]
        offered = dict(zip([MAIN_IMAGE], spare, strict=False)) | dict(slots)
        if missing := [slot for slot in self.image_slots if slot not in offered]:
            raise InputError(
                f"{policy} needs the images {', '.join(self.image_slots)}, and this study gives "
                f"{', '.join(slots) or 'none'}; add {missing[0]} to `images` in study.yaml."
            )
        return {slot: offered[slot] for slot in self.image_slots}

    def unseen_caution(self, slots: Mapping[str, str], policy: str) -> str | None:
        """Names the cameras among `slots` that the policy does not take, or was not trained on.

        It raises if the policy needs other slots.
        """
        offered = self.cameras_from(slots, policy)
        for slot, camera in offered.items():
            if (trained := self.cameras.get(slot, camera)) != camera and not factor_of(trained):
                return (
                    f"{policy} was trained with the camera {trained} as its image {slot}, and would now get "
                    f"{camera}. Unless that camera was only renamed, correct `images` in study.yaml."
                )
        seen = offered.values()
        if unseen := [camera for camera in slots.values() if camera not in seen]:
            return f"{policy} does not see {_cameras(unseen)}, as it takes only {_cameras(seen)}."
        return None

    @field_validator("images")
    @classmethod
    def _name_slots(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if not keys or len(set(keys)) < len(keys) or any(wire_key(_slot_of(key)) != key for key in keys):
            raise ValueError(
                f"list each image once, as {IMAGE_KEY} for the slot main, "
                f"and as {wire_key('SLOT')} for any other slot of the study."
            )
        return keys

    @model_validator(mode="after")
    def _describes_its_own_keys(self) -> "Manifest":
        if isinstance(self.image_size, dict) and self.image_size.keys() != set(self.images):
            raise ValueError(f"give image_size one entry for each of {', '.join(self.images)}.")
        requested = (*self.images, STATE_KEY, PROMPT_KEY)
        for key in (key for key in self.keys if key not in (*requested, ACTIONS_KEY)):
            raise ValueError(f"keys has an {unknown('key', key, (*requested, ACTIONS_KEY))}")
        for one, other in itertools.permutations(requested, 2):
            if self.key_path(other)[: len(self.key_path(one))] == self.key_path(one):
                raise ValueError(f"keys puts {one} and {other} in one place; give each a name of its own.")
        return self

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"

    def label(self, cell: Cell) -> CellLabel:
        return next((entry.label for entry in self.cells if cell == entry.factors), "unseen")


def parse_manifest(text: str | bytes, origin: object) -> Manifest:
    return parse_record(Manifest, text, origin, version=FORMAT_VERSION)


def read_manifest(path: Path) -> Manifest:
    if not path.is_file():
        raise InputError(f"There is no manifest {path}; check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 2**20} MB, the limit for a manifest; check the path.")
    return parse_manifest(path.read_bytes(), path)


def read_checkpoint_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST_FILE).is_file():
        raise InputError(
            f"{folder} is not a checkpoint; give a folder that `robot-stack train` made, "
            "LeRobot's OUTPUT/checkpoints/last, or one of openpi's with --manifest."
        )
    return read_manifest(folder / MANIFEST_FILE)


@dataclass(frozen=True)
class ManifestStore:
    paths: StudyPaths
    renamed: Callable[[Manifest], Manifest]
    """Gives a manifest with the present names of its values."""

    def keep(self, manifest: Manifest) -> None:
        """Stores a copy, because the policy's server may be gone when its trials are reported."""
        if not (path := self._file(manifest.id)).exists():
            files.write_atomically(path, manifest.to_json())

    def find(self, name: str, checkpoint: str) -> Manifest | None:
        """The manifest of the checkpoint that the trials of the policy `name` ran, if the study holds it."""
        candidates = self._file(checkpoint), self.paths.checkpoint(name) / MANIFEST_FILE
        found = (read_manifest(path) for path in candidates if path.exists())
        return next((self.renamed(manifest) for manifest in found if manifest.id == checkpoint), None)

    def _file(self, checkpoint: str) -> Path:
        return self.paths.manifests / f"{hashlib.sha256(checkpoint.encode()).hexdigest()[:16]}.json"
