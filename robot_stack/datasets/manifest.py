"""A checkpoint's manifest: what a policy was trained on, and how to talk to it.

People write these for other servers, so an unknown key is an error.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, JsonValue

from robot_stack.core.config import Settings
from robot_stack.core.errors import InputError
from robot_stack.core.records import parse_record
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design
from robot_stack.robot.kinematics import JOINT_NAMES

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
MAX_BYTES = 16 * 2**20

IMAGE_KEY = "observation/image"

Resize = Literal["area", "openpi"]
CellLabel = Literal["seen", "second_view", "synthetic", "unseen"]


class Conventions(Settings):
    columns: tuple[str, ...] = JOINT_NAMES
    actions: str = "absolute"
    joint_unit: str = "rad"
    gripper_unit: str = "m"
    colour: str = "rgb"


class LabelledCell(Settings):
    factors: dict[str, str]
    label: CellLabel
    count: int = Field(default=0, ge=0)
    """Pairs of an episode and a view that the policy was trained on."""


def label_cells(design: Design, views: Iterable[tuple[Cell, CellLabel]]) -> tuple[LabelledCell, ...]:
    """Each cell gets the label of the most real view that it has."""
    found: defaultdict[Cell, Counter[CellLabel]] = defaultdict(Counter)
    for cell, label in views:
        found[cell][label] += 1
    return tuple(
        LabelledCell(
            factors=dict(cell),
            label=min(found[cell], key=get_args(CellLabel).index, default="unseen"),
            count=found[cell].total(),
        )
        for cell in dict.fromkeys([*design.base_cells, *found, *design.held_out_cells])
    )


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    id: str = Field(min_length=1)
    """Differs whenever the weights do. Ours is their SHA-256."""
    kind: str = "external"
    rate_hz: float = Field(ge=1, le=200)
    image_size: int = Field(ge=16, le=2048)
    resize: Resize = "area"
    images: tuple[str, ...] = (IMAGE_KEY,)
    """The images that it needs in each request."""
    replan_steps: int = Field(ge=1)
    """How many steps pass between two requests."""
    conventions: Conventions = Conventions()
    cells: tuple[LabelledCell, ...]
    episodes: tuple[str, ...] = ()
    recipe: dict[str, JsonValue] = Field(default_factory=dict)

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
            "or one of openpi's with --manifest."
        )
    return read_manifest(folder / MANIFEST_FILE)
