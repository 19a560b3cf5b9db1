"""Scenes: what stands where for one episode, drawn from the study's seed."""

import hashlib
import itertools
import json
import math
import random
from collections.abc import Callable, Collection

from pydantic import Field

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record
from robot_stack.design.plan import Slot
from robot_stack.design.spec import StudySpec

PLATE_RADIUS_M = 0.07
_PLATE_CLEARANCE_M = PLATE_RADIUS_M + 0.028
_OBJECT_CLEARANCE_M = 0.067
_MAX_DRAWS = 200


class Placement(Record):
    x_m: float
    y_m: float
    yaw_rad: float = 0.0


class Scene(Record):
    target: str
    objects: dict[str, Placement]
    plate: Placement
    background: str | None = Field(default=None, alias="cloth")

    def describe(self) -> str:
        """For the operator who is to lay it out."""
        places = [*self.objects.items(), ("plate", self.plate)]
        listed = ", ".join(f"{name} at ({round(100 * at.x_m)}, {round(100 * at.y_m)})" for name, at in places)
        return f"{listed}, in cm ahead and to the left" + (
            f", on the {self.background}" if self.background else ""
        )


def demo_scene(spec: StudySpec, slot: Slot, attempt: int = 0) -> Scene:
    """The scene of a demo. Each further attempt at a slot gets new jitter."""
    return _draw(spec, slot, f"demo {attempt}", also=())


def trial_scene(spec: StudySpec, slot: Slot, decoy: str | None) -> Scene:
    """The scene of a trial, in which the decoy is always on the table. No demo has the same jitter."""
    return _draw(spec, slot, "trial", also=[decoy] if decoy else [])


def _seeded(*key: object) -> Callable[[], float]:
    """Python promises the same `random()` sequence in every release, and nothing of its other methods."""
    return random.Random(int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest(), "big")).random


def _draw(spec: StudySpec, slot: Slot, purpose: str, also: Collection[str]) -> Scene:
    draw = _seeded(spec.seed, purpose, sorted(slot.cell.items()), slot.index)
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
        order = _seeded(spec.seed, "spots", shuffle)
        spots.sort(key=lambda _: order())
        spots = spots[turn:] + spots[:turn]

    def near(spot: tuple[float, float], turn_deg: float) -> Placement:
        x, y, turn = (2 * draw() - 1 for _ in range(3))
        return Placement(
            x_m=spot[0] + x * layout.jitter_m,
            y_m=spot[1] + y * layout.jitter_m,
            yaw_rad=turn * math.radians(turn_deg),
        )

    present = names if layout.objects == "all" else [name for name in names if name in (target, *also)]
    for _ in range(_MAX_DRAWS):
        placed = {name: near(spot, layout.jitter_deg) for name, spot in zip(names, spots, strict=True)}
        scene = Scene(
            target=target,
            objects={name: placed[name] for name in present},
            plate=near(layout.plate_m, 0),
            background=slot.cell[spec.background_factor] if spec.background_factor else None,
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
    return all(math.dist(place, plate) >= _PLATE_CLEARANCE_M for place in places) and all(
        math.dist(*pair) >= _OBJECT_CLEARANCE_M for pair in itertools.combinations(places, 2)
    )
