"""The studies that the first paper ran on its arm: bridges, viewpoint augmentation and object swap."""

from collections import Counter
from dataclasses import replace

from robot_stack.design.association import ContingencyTable
from robot_stack.design.columns import TagColumns
from robot_stack.workflows.reproductions.conditions import (
    Augmentation,
    Condition,
    Environment,
    Panel,
    PanelEntry,
    Reproduction,
)
from robot_stack.workflows.reproductions.scenes import (
    SIDES_M,
    TRAIN_CONFIG,
    camera_at,
    cell_of,
    demos_in,
    spec_of,
)

_PAPER_DEMOS = 20
_DEGREES = {"left": 54, "right": -54}
_BRIDGE_SIZES = (0, 2, 4, 10, 20, 40)

_BASE = [cell_of("tissue_bag", "left"), cell_of("snack_bag", "right")]
_THIRD = [cell_of("sponge", view) for view in _DEGREES]
_TWO_VIEWS = Environment(
    "two-views",
    spec_of(
        {"object": ["tissue_bag", "snack_bag", "sponge"], "viewpoint": list(_DEGREES)},
        dict.fromkeys(_BASE, _PAPER_DEMOS),
        [cell_of("tissue_bag", "right"), cell_of("snack_bag", "left")],
        spots_m=[*SIDES_M, [0.26, 0.0]],
    ),
    {name: camera_at(degrees) for name, degrees in _DEGREES.items()},
    all_cameras=frozenset(demos_in(_BASE, _PAPER_DEMOS)),
)


def bridge() -> Reproduction:
    def condition(name: str, count: int, *augmentations: Augmentation) -> Condition:
        return Condition(name, _TWO_VIEWS, TRAIN_CONFIG, demos_in(_BASE, count), augmentations)

    def augmented(augmentation: Augmentation) -> Condition:
        return condition(augmentation, _PAPER_DEMOS, augmentation)

    synthesised = {"shortcut": 0.15, "success": 0.55}
    entries = [
        PanelEntry("none", _bridged(0), paper={"shortcut": 0.6, "success": 0.2}),
        PanelEntry("twice the demos", condition("control", 2 * _PAPER_DEMOS)),
        PanelEntry("third object", _bridged(2 * _PAPER_DEMOS), paper={"shortcut": 0, "success": 0.75}),
        PanelEntry("true view", augmented("second_view")),
        PanelEntry("synthesised from depth", augmented("depth"), paper=synthesised),
        PanelEntry("synthesised by the plane", augmented("plane"), paper=synthesised),
        _blind(_bridged(0)),
    ]
    return Reproduction("bridge", [Panel(f"{_PAPER_DEMOS} demos a cell", entries)])


def bridge_size() -> Reproduction:
    paper = {0: {"shortcut": 0.6, "success": 0.2}, 2 * _PAPER_DEMOS: {"shortcut": 0.0, "success": 0.75}}
    entries = []
    for size in _BRIDGE_SIZES:
        condition = _bridged(size)
        columns = TagColumns.counted(
            Counter(slot.cell for slot in condition.demos), ["object"], ["viewpoint"]
        ).columns
        nmi = ContingencyTable.of(columns["object"].codes, columns["viewpoint"].codes).nmi()
        entries.append(
            PanelEntry(
                f"{size} bridge demos, NMI {nmi:.2f}", condition, size, paper.get(size, {}), f"NMI {nmi:.2f}"
            )
        )
    entries.append(_blind(_bridged(0)))
    return Reproduction("bridge-size", [Panel(f"{_PAPER_DEMOS} demos a base cell", entries, "Bridge demos")])


def objects() -> Reproduction:
    """Object swap.

    Objects alternate between both positions, so that actions are independent of the camera.
    """
    scenes = [("left", "yellow_cloth"), ("right", "bare_table")]
    base, crossed = (
        [cell_of("banana", *one), cell_of("watermelon", *other)] for one, other in (scenes, scenes[::-1])
    )
    spec = spec_of(
        {
            "object": ["banana", "watermelon"],
            "viewpoint": list(_DEGREES),
            "background": [each for _, each in scenes],
        },
        dict.fromkeys(base, _PAPER_DEMOS),
        crossed,
        spots_m=SIDES_M,
        objects="target",
        placement="shuffled",
        jitter_m=0.04,
    )
    environment = Environment(
        "two-scenes", spec, {name: camera_at(each, 256, fov_deg=40) for name, each in _DEGREES.items()}
    )

    def condition(name: str, *augmentations: Augmentation) -> Condition:
        return Condition(name, environment, TRAIN_CONFIG, demos_in(base, _PAPER_DEMOS), augmentations)

    entries = [
        PanelEntry("none", condition("none"), paper={"shortcut": 0.8}),
        PanelEntry("swap alone", condition("swap", "object_swap"), paper={"shortcut": 0.25}),
        PanelEntry(
            "swap and distractor", condition("both", "object_swap", "distractor"), paper={"shortcut": 0.25}
        ),
        _blind(condition("none")),
    ]
    return Reproduction("objects", [Panel(f"{_PAPER_DEMOS} demos a cell", entries)])


def _bridged(size: int) -> Condition:
    demos = demos_in(_BASE, _PAPER_DEMOS) + demos_in(_THIRD, size // 2)
    return Condition(f"bridge{size}" if size else "none", _TWO_VIEWS, TRAIN_CONFIG, demos)


def _blind(condition: Condition) -> PanelEntry:
    train_config = condition.train_config.model_copy(update={"blind": True})
    return PanelEntry("blind", replace(condition, name="blind", train_config=train_config))
