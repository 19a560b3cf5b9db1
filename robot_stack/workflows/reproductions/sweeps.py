"""The studies that the first paper ran in simulation: diversity, disparity and fragmentation."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.workflows.reproductions.conditions import (
    Condition,
    Environment,
    Panel,
    PanelEntry,
    Reproduction,
)
from robot_stack.workflows.reproductions.scenes import SIDES_M, TRAIN_CONFIG, camera_at, cell_of, spec_of

_DEMOS = 42
"""The number of demos in each of the two sub-datasets."""
_CENTRE_DEG = 30
_RADII_DEG = (0, 30, 50)
_STEP_DEG = 10
_DISPARITIES_DEG = (2, 10, 2 * _CENTRE_DEG)
_FRAGMENT_DEG = 20

_PAIR = {"tissue_bag": SIDES_M[0], "snack_bag": SIDES_M[1]}
_SIX = {
    "blue_block": [0.24, 0.21],
    "red_block": [0.24, -0.21],
    "green_block": [0.23, 0.07],
    "yellow_block": [0.23, -0.07],
    "white_block": [0.36, 0.19],
    "black_block": [0.36, -0.19],
}
_SEPARATED = (("blue_block", "green_block", "white_block"), ("red_block", "yellow_block", "black_block"))
_INTERTWINED = (("blue_block", "yellow_block", "black_block"), ("red_block", "green_block", "white_block"))
_SIX_JITTER_M = 0.065

_FALLS = "The shortcut falls from complete to none, and OOD success then rises from zero"
_Groups = Sequence[Sequence[str]]


def sweeps() -> Reproduction:
    def pair(centre: int) -> Environment:
        return _environment("pair", _PAIR, [[name] for name in _PAIR], centre)

    def diverse(radius: int) -> Condition:
        return _condition(f"radius{radius}", pair(_CENTRE_DEG), offsets=range(-radius, radius + 1, _STEP_DEG))

    def apart(degrees: int) -> Condition:
        return _condition("radius0", pair(degrees // 2))

    blind = PanelEntry("blind", _condition("blind", pair(_CENTRE_DEG), blind=True))
    positions = [
        PanelEntry(f"{count}, separated", _condition("shared", _six(_SEPARATED, count)), count)
        for count in (1, 2, 3)
    ]
    mixed = PanelEntry("3, intertwined", _condition("shared", _six(_INTERTWINED, 3)))
    return Reproduction(
        "sweeps",
        [
            Panel(
                "Viewpoint diversity",
                [*(PanelEntry(f"radius {each}°", diverse(each), each) for each in _RADII_DEG), blind],
                "Radius of each range, degrees",
                f"{_FALLS}, as the radius grows.",
            ),
            Panel(
                "Viewpoint disparity",
                [*(PanelEntry(f"{each}° apart", apart(each), each) for each in _DISPARITIES_DEG), blind],
                "Distance between the centres, degrees",
                f"{_FALLS}, as the centres near.",
            ),
            Panel(
                "Positions in a sub-dataset",
                [*positions, mixed, _blind_of_six()],
                "Positions",
                "More positions, and intertwined ones, weaken the shortcut of a policy that reads language.",
            ),
        ],
    )


def fragmentation() -> Reproduction:
    environment, offsets = _six(_SEPARATED, 3), (0, -_FRAGMENT_DEG, _FRAGMENT_DEG)
    entries = [
        PanelEntry("2 viewpoints", _condition("shared", environment)),
        PanelEntry(
            "6, one for each task",
            _condition("fragments", environment, offsets=offsets, is_tied=True),
            paper={"success": 0},
        ),
        PanelEntry("6, mixed within each half", _condition("mixed", environment, offsets=offsets)),
        _blind_of_six(),
    ]
    finding = "Ten viewpoints in place of two, one for each task, bring the shortcut back."
    return Reproduction("fragmentation", [Panel("Six tasks in two sub-datasets", entries, paper=finding)])


def _six(groups: _Groups, count: int) -> Environment:
    """All six blocks are on the table, however many are ever the target."""
    name = f"{'separated' if groups is _SEPARATED else 'intertwined'}{count}"
    return _environment(name, _SIX, [group[:count] for group in groups], _CENTRE_DEG, jitter_m=_SIX_JITTER_M)


def _blind_of_six() -> PanelEntry:
    return PanelEntry("blind", _condition("blind", _six(_SEPARATED, 3), blind=True))


def _environment(
    name: str, spots: Mapping[str, list[float]], groups: _Groups, centre: int, **scene: float
) -> Environment:
    """Builds a scene in which each group of objects is trained at one viewpoint and tested at the other."""

    def cells(centres: tuple[int, int]) -> list[Cell]:
        return [
            cell_of(item, _view(degrees))
            for group, degrees in zip(groups, centres, strict=True)
            for item in group
        ]

    radius = max(_RADII_DEG) * (centre == _CENTRE_DEG)
    angles = sorted(
        {side * centre + offset for side in (1, -1) for offset in range(-radius, radius + 1, _STEP_DEG)}
    )
    tasks = len(groups[0])
    spec = spec_of(
        {"object": list(spots), "viewpoint": list(map(_view, angles))},
        dict.fromkeys(cells((centre, -centre)), _DEMOS // tasks),
        cells((-centre, centre)),
        -(-9 // tasks),
        spots_m=list(spots.values()),
        **scene,
    )
    return Environment(
        f"{name}-{2 * centre}deg", spec, {_view(each): camera_at(each, fov_deg=48) for each in angles}
    )


def _condition(
    name: str,
    environment: Environment,
    *,
    offsets: Iterable[int] = (0,),
    is_tied: bool = False,
    blind: bool = False,
) -> Condition:
    """Builds a condition whose demos cycle through `offsets` from their task's viewpoint, in degrees.

    With `is_tied`, each task keeps to one offset.
    """
    cycle, counts, demos = list(offsets), Counter[Cell](), []
    for task, planned in enumerate(environment.spec["cells"]):
        item, centre = planned["factors"]["object"], _degrees(planned["factors"]["viewpoint"])
        for turn in range(planned["count"]):
            cell = cell_of(item, _view(centre + cycle[(task if is_tied else turn) % len(cycle)]))
            demos.append(Slot(cell, counts[cell]))
            counts[cell] += 1
    return Condition(name, environment, TRAIN_CONFIG.model_copy(update={"blind": blind}), demos)


def _view(degrees: int) -> str:
    return f"{'right' if degrees < 0 else 'left'}{abs(degrees)}"


def _degrees(view: str) -> int:
    return int(view.replace("left", "").replace("right", "-"))
