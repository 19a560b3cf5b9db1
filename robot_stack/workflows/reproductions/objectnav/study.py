"""Runs the study: it encodes the houses, and then trains and tests each condition with each seed.

Each job writes one file when it ends, and a second run skips the jobs whose files exist.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import torch

from robot_stack.core import extras
from robot_stack.core.files import write_atomically
from robot_stack.vision.encoders import CLIP_RESNET, Encoder
from robot_stack.vision.networks import one_thread
from robot_stack.vision.vectors import digest
from robot_stack.workflows.reproductions.objectnav.agent import Agent
from robot_stack.workflows.reproductions.objectnav.conditions import CONDITIONS, LayerData
from robot_stack.workflows.reproductions.objectnav.features import FeatureStore, Views
from robot_stack.workflows.reproductions.objectnav.houses import (
    COLOURS,
    ROOMS,
    TARGETS,
    TRAINING_PAINT,
    house_of,
)
from robot_stack.workflows.reproductions.objectnav.report import write_report
from robot_stack.workflows.reproductions.objectnav.training import NavTrainConfig, train
from robot_stack.workflows.reproductions.objectnav.trials import (
    NavOutcome,
    paints_up_to,
    run_trials,
    trials_in,
)
from robot_stack.workflows.reproductions.objectnav.world import World
from robot_stack.workflows.reproductions.request import Request, Written, run_jobs


@dataclass(frozen=True)
class Design:
    """The settings were chosen with seed 100, and with layouts 100 to 102 in place of the test layouts."""

    training_layouts: Sequence[int] = range(20)
    bridge_layouts: Sequence[int] = range(3)
    test_layouts: Sequence[int] = range(20, 25)
    most_changes: int = len(ROOMS)
    encoder: str = CLIP_RESNET
    train_config: NavTrainConfig = field(default_factory=NavTrainConfig)

    @property
    def training(self) -> list[Views]:
        return [Views(layout, (TRAINING_PAINT,)) for layout in self.training_layouts]

    @property
    def bridge(self) -> list[Views]:
        plain = tuple((colour,) * len(ROOMS) for colour in range(len(COLOURS)))
        return [Views(layout, plain) for layout in self.bridge_layouts]

    @property
    def tests(self) -> list[Views]:
        return [Views(layout, paints_up_to(self.most_changes)) for layout in self.test_layouts]


DESIGN = Design()


@dataclass(frozen=True)
class _Run:
    """One agent, and its episodes in all the test sets."""

    store: FeatureStore
    design: Design
    condition: str
    seed: int

    @property
    def path(self) -> Path:
        settings = digest(repr((replace(self.design, encoder=""), self.store.version)).encode())[:8]
        return self.store.root / f"runs-{settings}" / f"{self.condition}-{self.seed}.json"

    def __call__(self) -> None:
        store, design = self.store, self.design
        world = World.of(store, design.training)
        with one_thread(), torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            layer = CONDITIONS[self.condition].layer(self._layer_data(world))
            agent = Agent(layer, store.texts(TARGETS), design.train_config.width)
            train(agent, world, design.train_config)
            outcomes = run_trials(
                agent, World.of(store, design.tests), trials_in(design.test_layouts, design.most_changes)
            )
        write_atomically(
            self.path, json.dumps({"format_version": 1, "episodes": list(map(asdict, outcomes))}).encode()
        )

    def outcomes(self) -> list[NavOutcome]:
        return [NavOutcome(**each) for each in json.loads(self.path.read_bytes())["episodes"]]

    def _layer_data(self, world: World) -> LayerData:
        houses = map(house_of, self.design.training_layouts)
        colours = torch.tensor(
            [TRAINING_PAINT[house.rooms[cell]] for house in houses for cell, _ in house.poses]
        )
        descriptions = self.store.texts([f"{colour} wall" for colour in COLOURS])
        bridge = torch.cat([self.store.read(views) for views in self.design.bridge], dim=1)
        return LayerData(world.features, colours, descriptions, bridge)


def reproduce(request: Request) -> Written:
    extras.require("sim", "features", "objectnav")
    design = replace(DESIGN, train_config=DESIGN.train_config.with_steps(request.steps))
    store = FeatureStore(request.out.absolute() / request.name, Encoder.find(design.encoder, "the study"))
    missing = [
        views for views in (*design.tests, *design.bridge, *design.training) if not store.path(views).exists()
    ]
    run_jobs("Encode the houses", [partial(store.encode, views) for views in missing], request)
    runs = {name: [_Run(store, design, name, seed) for seed in request.seeds] for name in CONDITIONS}
    by_seed = (run for group in zip(*runs.values(), strict=True) for run in group)
    run_jobs("Train and evaluate", [run for run in by_seed if not run.path.exists()], request)
    outcomes = {name: [run.outcomes() for run in group] for name, group in runs.items()}
    return write_report(request, trials_in(design.test_layouts, design.most_changes), outcomes)
