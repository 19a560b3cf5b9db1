"""The ends of the diversity sweep and the third-object bridge, with three families of policies."""

from collections import Counter
from collections.abc import Mapping, Sequence

from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.policies.keypose.config import KeyposeConfig
from robot_stack.policies.lerobot.train_config import LeRobotTrainConfig, require_lerobot
from robot_stack.policies.pi0.train_config import TinyPi0TrainConfig
from robot_stack.policies.train_config import BaseTrainConfig
from robot_stack.workflows.reproductions.conditions import (
    Condition,
    Environment,
    Panel,
    PanelEntry,
    Reproduction,
)
from robot_stack.workflows.reproductions.scenes import camera_at, cell_of, demos_in, spec_of

_DEMOS = 22
"""In each of the two sub-datasets, and in each of the bridge's two cells."""
_PROBED_DEMOS = 6
_CENTRES_DEG = (30, -30)
_RADIUS_DEG, _STEP_DEG = 50, 10
_JITTER_M = 0.02

_ONE_OBJECT = {"left_red_block": [0.28, 0.16], "right_red_block": [0.28, -0.16]}
_THREE_OBJECTS = {"tissue_bag": [0.28, 0.16], "snack_bag": [0.28, -0.16], "sponge": [0.26, 0.0]}

_DemoSet = tuple[str, str, list[Slot]]
"""Its label, its name and its demos."""

DIFFUSION = LeRobotTrainConfig(
    policy="diffusion",
    steps=800,
    start_repeats=5,
    options={
        "vision_backbone": "resnet_tiny",
        "pretrained_backbone_weights": None,
        "spatial_softmax_num_keypoints": 16,
        "down_dims": [32, 64],
        "kernel_size": 3,
        "diffusion_step_embed_dim": 32,
        "horizon": 16,
        "n_action_steps": 15,
        "prediction_type": "sample",
        "noise_scheduler_type": "DDIM",
        "num_inference_steps": 5,
    },
)
SMOLVLA = LeRobotTrainConfig(
    policy="smolvla",
    steps=1000,
    start_repeats=5,
    options={
        "num_vlm_layers": -1,
        "expert_width_multiplier": 1.0,
        "freeze_vision_encoder": False,
        "train_expert_only": False,
        "resize_imgs_with_padding": [64, 64],
        "max_state_dim": 7,
        "max_action_dim": 7,
        "chunk_size": 16,
        "n_action_steps": 16,
        "num_steps": 5,
    },
)
PI0 = TinyPi0TrainConfig(steps=1000, start_repeats=5)


def families() -> Reproduction:
    one = _environment("one-object", _ONE_OBJECT, objects="alone")
    three = _environment("three-objects", _THREE_OBJECTS, objects="all")
    third = demos_in([cell_of("sponge", _view(centre)) for centre in _CENTRES_DEG], _DEMOS)
    bridge = ("bridge", "bridge", _demos(three, 0) + third)

    def sweep(environment: Environment) -> list[_DemoSet]:
        return [(f"radius {each}°", f"radius{each}", _demos(environment, each)) for each in (0, _RADIUS_DEG)]

    table: list[tuple[str, str, BaseTrainConfig, Environment, list[_DemoSet]]] = [
        ("Diffusion Policy", "diffusion", DIFFUSION, one, sweep(one)),
        ("SmolVLA", "smolvla", SMOLVLA, three, [*sweep(three), bridge]),
        ("π0", "pi0", PI0, three, [*sweep(three), bridge]),
    ]
    entries = [
        PanelEntry(
            f"{family}, {label}", Condition(f"{prefix}-{name}", environment, config, demos), family=family
        )
        for family, prefix, config, environment, demo_sets in table
        for label, name, demos in demo_sets
    ]
    entries.append(
        PanelEntry("blind", Condition("blind", three, KeyposeConfig(blind=True), _demos(three, 0)))
    )
    finding = "In every family the shortcut falls from complete to none as the radius grows."
    panel = Panel("Three families of policies", entries, paper=finding)
    return Reproduction("families", [panel], is_probed=True, check_installed=require_lerobot)


def _environment(name: str, spots: Mapping[str, Sequence[float]], *, objects: str) -> Environment:
    """Each of the first two objects is trained around one viewpoint, and tested at the other's."""

    def cells(centres: Sequence[int]) -> list[Cell]:
        return [cell_of(item, _view(centre)) for item, centre in zip(spots, centres, strict=False)]

    angles = sorted({centre + offset for centre in _CENTRES_DEG for offset in _offsets(_RADIUS_DEG)})
    cameras = {_view(each): camera_at(each, 64, fov_deg=44) for each in angles}
    spec = spec_of(
        {"object": list(spots), "viewpoint": list(cameras)},
        dict.fromkeys(cells(_CENTRES_DEG), _DEMOS),
        cells(_CENTRES_DEG[::-1]),
        spots_m=list(spots.values()),
        plate_m=[0.42, 0.0],
        jitter_m=_JITTER_M,
        objects=objects,
    )
    return Environment(name, spec, cameras, frozenset(demos_in(cells(_CENTRES_DEG), _PROBED_DEMOS)))


def _demos(environment: Environment, radius: int) -> list[Slot]:
    """The demos of both sub-datasets, spread evenly over the viewpoints within `radius` of their centres."""
    offsets = _offsets(radius)
    counts = Counter(
        cell_of(item, _view(centre + offsets[turn % len(offsets)]))
        for item, centre in zip(environment.spec["factors"]["object"]["values"], _CENTRES_DEG, strict=False)
        for turn in range(_DEMOS)
    )
    return [slot for cell, count in counts.items() for slot in demos_in([cell], count)]


def _offsets(radius: int) -> range:
    return range(-radius, radius + 1, _STEP_DEG)


def _view(degrees: int) -> str:
    return f"{'right' if degrees < 0 else 'left'}{abs(degrees)}"
