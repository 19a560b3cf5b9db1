"""Remedies for frozen features, tested with backgrounds whose colour predicts the target."""

from robot_stack.design.cell import Cell
from robot_stack.policies.small.train_config import ALPHA, TrainConfig
from robot_stack.vision.encoders import CLIP_RESNET
from robot_stack.workflows.reproductions.conditions import (
    Condition,
    Environment,
    Panel,
    PanelEntry,
    Reproduction,
)
from robot_stack.workflows.reproductions.scenes import camera_at, cell_of, demos_in, spec_of

_OBJECTS = ("banana", "snack_bag", "tissue_bag")
_BACKGROUNDS = ("green_cloth", "grey_cloth", "orange_cloth")
_NEUTRAL = "black_cloth"
_DEMOS = 60
_BRIDGE_OBJECT, _BRIDGE_DEMOS = "sponge", 12
_TRIALS = 17
_STEPS = 60
"""The policy plans the whole motion from one observation, because each inference is expensive."""

_TRAIN_CONFIG = TrainConfig(
    steps=3000,
    film=True,
    horizon=_STEPS,
    replan_steps=_STEPS,
    image_size=320,
    encoder=CLIP_RESNET,
    threads=1,
)
_COLOURS = ("red", "green", "blue", "yellow", "orange", "purple", "pink", "brown", "grey", "black", "white")
_DESCRIPTIONS = tuple(f"a photo of a {colour} tablecloth" for colour in _COLOURS)
"""On the tuning seed, 100, these worked better than only the three backgrounds' own colours."""


def language() -> Reproduction:
    def cells(backgrounds: tuple[str, ...]) -> list[Cell]:
        return [
            cell_of(item, "front", background) for item, background in zip(_OBJECTS, backgrounds, strict=True)
        ]

    base, tests = cells(_BACKGROUNDS), cells(_BACKGROUNDS[1:] + _BACKGROUNDS[:1]) + cells((_NEUTRAL,) * 3)
    spec = spec_of(
        {"object": _OBJECTS, "viewpoint": ["front"], "background": [*_BACKGROUNDS, _NEUTRAL]},
        dict.fromkeys(base, _DEMOS),
        tests,
        _TRIALS,
        spots_m=[[0.28, 0.15], [0.28, -0.15], [0.28, 0.0], [0.19, 0.08]],
        placement="shuffled",
        jitter_m=0.025,
    )
    bridge = {cell_of(_BRIDGE_OBJECT, "front", background): _BRIDGE_DEMOS for background in _BACKGROUNDS}
    environment = Environment("backgrounds", spec, {"front": camera_at(0, 160, fov_deg=32)}, bridge=bridge)

    def condition(name: str, *, is_bridged: bool = False, **changes: object) -> Condition:
        demos = demos_in(base, _DEMOS) + demos_in(bridge, _BRIDGE_DEMOS * is_bridged)
        return Condition(name, environment, _TRAIN_CONFIG.model_copy(update=changes), demos)

    entries = [
        PanelEntry("without the layer", condition("frozen"), paper={"unchanged": 0.45, "drop": 0.69}),
        PanelEntry(
            "with the layer",
            condition("layer", descriptions=_DESCRIPTIONS, alpha=ALPHA),
            paper={"unchanged": 0.39, "drop": 0.23},
        ),
        PanelEntry("a bridge", condition("bridge", is_bridged=True)),
        PanelEntry("a bridge, and its differences", condition("varied", is_bridged=True, vary="background")),
        PanelEntry("blind", condition("blind", blind=True)),
    ]
    return Reproduction("language", [Panel(f"{_DEMOS} demos a cell", entries)], is_graded=True)
