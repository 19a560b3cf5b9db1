"""The paper's task: put the named object on the plate. Scenes are drawn from the study's seed."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, Literal

from pydantic import Field, model_validator

from robot_stack.core.config import ConfigError, Settings
from robot_stack.core.errors import InputError, unknown
from robot_stack.design.cell import Cell
from robot_stack.design.names import Name, placeholders
from robot_stack.design.plan import Slot
from robot_stack.design.scene import PLATE_RADIUS_M, Placement, Scene
from robot_stack.design.seeding import seeded
from robot_stack.design.spec import StudySpec
from robot_stack.design.task import MAX_TEXT_LENGTH, Task

Coordinate = Annotated[float, Field(ge=-2, le=2)]
Spot = tuple[Coordinate, Coordinate]

_PLATE_CLEARANCE_M = PLATE_RADIUS_M + 0.028
_OBJECT_CLEARANCE_M = 0.067
_MAX_DRAWS = 200


class SceneLayout(Settings):
    """Where things stand on the table, in the arm's base frame: x ahead, y to its left."""

    spots_m: tuple[Spot, ...] = Field(min_length=1)
    """The target factor's first value has the first spot, and so on."""
    plate_m: Spot
    objects: Literal["all", "target", "alone"] = "all"
    placement: Literal["fixed", "shuffled"] = "fixed"
    jitter_m: float = Field(default=0.02, ge=0, le=0.5)
    jitter_deg: float = Field(default=10, ge=0, le=180)


class PickAndPlace(StudySpec):
    target_factor: Name
    background_factor: Name | None = Field(default=None, validation_alias="cloth_factor")
    instruction: str = Field(default="", min_length=1, max_length=MAX_TEXT_LENGTH)
    """Short for `tasks` with one entry that has one phrasing."""
    scene: SceneLayout
    trial_limit_s: float = Field(default=8, gt=0, le=3600)

    @property
    def targets(self) -> tuple[str, ...]:
        return self.factors[self.target_factor].values

    def find_task(self, cell: Mapping[str, str]) -> Task | None:
        return (
            super().find_task(cell) if self.tasks else Task.model_construct(instructions=(self.instruction,))
        )

    def task_name(self, cell: Mapping[str, str]) -> str:
        return cell[self.target_factor]

    def set_up_text(self, cell: Cell, scene: Scene | None) -> str:
        layout = f"Lay out {scene.describe()}. " if scene else ""
        return (layout + super().set_up_text(cell, scene)).strip()

    def demo_scene(self, slot: Slot, attempt: int = 0) -> Scene:
        return _draw(self, slot, f"demo {attempt}", also=())

    def trial_scene(self, slot: Slot) -> Scene:
        """The decoy is on the table, unless the target is to be `alone`. No demo has the same jitter."""
        decoy = self.decoy_for(slot.cell)
        return _draw(self, slot, "trial", also=[decoy] if decoy else [])

    def scene_cautions(self, demo_scenes: Iterable[Scene]) -> Iterator[str]:
        spots, moved = dict(zip(self.targets, self.scene.spots_m, strict=False)), 0
        for scene in demo_scenes:
            if self.scene.placement == "fixed" and scene.target in spots:
                place, (x, y) = scene.objects[scene.target], spots[scene.target]
                moved += max(abs(place.x_m - x), abs(place.y_m - y)) > self.scene.jitter_m + 1e-9
        if moved:
            yield (
                f"In {moved} demos the target is not where study.yaml now puts it, "
                "so trials in seen cells may be less familiar than their label says."
            )

    @model_validator(mode="after")
    def _fits_the_table(self) -> "PickAndPlace":
        if len(self.scene.spots_m) < len(self.targets):
            message = (
                f"{len(self.targets)} objects have {len(self.scene.spots_m)} spots; give each one a spot."
            )
            raise ConfigError(message, "scene", "spots_m")
        return self

    def _check_roles(self) -> None:
        super()._check_roles()
        self._check_factor_keys("target_factor", "background_factor")
        if self.factors[self.target_factor].kind != "task":
            raise ConfigError(f"the target {self.target_factor!r} must have `kind: task`.", "target_factor")
        if not (self.camera_factor or self.images or self.camera_positions):
            raise ConfigError("the key 'camera_factor' is missing; add it, or name the cameras in `images`.")
        if self.tasks and self.instruction:
            raise ConfigError("`tasks` has the instructions already; remove this key.", "instruction")
        if not self.tasks:
            self._check_instruction()

    def _check_instruction(self) -> None:
        if not self.instruction:
            raise ConfigError("the key 'instruction' is missing; add it.")
        mentioned = placeholders(self.instruction)
        for name in mentioned:
            if name not in self.factors:
                raise ConfigError(unknown("factor", name, self.factors), "instruction")
        if len(self.targets) > 1 and not set(mentioned) & set(self.names("task")):
            message = f"the instruction is the same for every task; put {{{self.target_factor}}} in it."
            raise ConfigError(message, "instruction")


def _draw(spec: PickAndPlace, slot: Slot, purpose: str, also: Collection[str]) -> Scene:
    draw = seeded(spec.seed, purpose, spec.seed_key(slot.cell), slot.index)
    layout = spec.scene
    target = slot.cell[spec.target_factor]

    names = list(dict.fromkeys([*spec.targets, target]))  # A bridge may bring a value of its own.
    if len(names) > len(layout.spots_m):
        raise InputError(f"The table has no spot for {target!r}; add one to scene.spots_m in study.yaml.")
    spots = list(layout.spots_m[: len(names)])
    if layout.placement == "shuffled" and purpose == "trial":
        spots.sort(key=lambda _: draw())
    elif layout.placement == "shuffled":
        # The cell has no say, so all cells get the same layouts, and each object takes each spot in turn.
        shuffle, turn = divmod(slot.index, len(spots))
        order = seeded(spec.seed, "spots", shuffle)
        spots.sort(key=lambda _: order())
        spots = spots[turn:] + spots[:turn]

    def near(spot: tuple[float, float], turn_deg: float) -> Placement:
        x, y, turn = (2 * draw() - 1 for _ in range(3))
        return Placement(
            x_m=spot[0] + x * layout.jitter_m,
            y_m=spot[1] + y * layout.jitter_m,
            yaw_rad=turn * math.radians(turn_deg),
        )

    wanted = {"all": names, "target": [target, *also], "alone": [target]}[layout.objects]
    present = [name for name in names if name in wanted]
    for _ in range(_MAX_DRAWS):
        placed = {name: near(spot, layout.jitter_deg) for name, spot in zip(names, spots, strict=True)}
        scene = Scene(
            target=target,
            objects={name: placed[name] for name in present},
            plate=near(layout.plate_m, 0),
            background=slot.cell[spec.background_factor] if spec.background_factor else None,
            empty_spots={name: placed[name] for name in also if name not in present},
        )
        if _is_clear(scene):
            return scene
    raise InputError(
        "The objects keep landing on each other or on the plate; "
        "move scene.spots_m and scene.plate_m in study.yaml further apart."
    )


def _is_clear(scene: Scene) -> bool:
    """An object that starts on the plate would be a success for free."""
    places = [(place.x_m, place.y_m) for place in scene.objects.values()]
    plate = (scene.plate.x_m, scene.plate.y_m)
    off_plate = all(math.dist(place, plate) >= _PLATE_CLEARANCE_M for place in places)
    apart = all(math.dist(*pair) >= _OBJECT_CLEARANCE_M for pair in itertools.combinations(places, 2))
    return off_plate and apart
