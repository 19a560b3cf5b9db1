"""The paper's four test sets, and an agent's episodes in them."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from robot_stack.design.suite import Grade
from robot_stack.workflows.reproductions.objectnav.agent import Agent
from robot_stack.workflows.reproductions.objectnav.houses import (
    COLOURS,
    DONE,
    ROOMS,
    TARGETS,
    TRAINING_PAINT,
    Paint,
    house_of,
    room_of,
)
from robot_stack.workflows.reproductions.objectnav.world import MAX_STEPS, World

_STARTS = 24
"""For each house and target. With five houses, a test set has the paper's 1,080 episodes."""


@dataclass(frozen=True)
class NavTrial:
    layout: int
    paint: Paint
    target: int
    start: int

    @property
    def grade(self) -> Grade:
        """A change is deceptive if another room has the colour that the target's room had in training."""
        room = room_of(self.target)
        others = (colour for place, colour in enumerate(self.paint) if place != room)
        return Grade(changes_in(self.paint), TRAINING_PAINT[room] in others)


@dataclass(frozen=True)
class NavOutcome:
    poses: list[int]
    """The start, and the pose after each action."""
    success: bool


def changes_in(paint: Paint) -> int:
    return sum(colour != trained for colour, trained in zip(paint, TRAINING_PAINT, strict=True))


def paints_up_to(changes: int) -> tuple[Paint, ...]:
    every = itertools.product(range(len(COLOURS)), repeat=len(ROOMS))
    return tuple(paint for paint in every if changes_in(paint) <= changes)


def trials_in(layouts: Sequence[int], most_changes: int) -> list[NavTrial]:
    """Every test set has the same starts. The first room to be repainted is the target's."""
    trials = []
    for changes, layout, target in itertools.product(range(most_changes + 1), layouts, range(len(TARGETS))):
        room, away = room_of(target), house_of(layout).metres_to_goal[target].nonzero()[0].tolist()
        starts = random.Random(f"starts {layout} {target}").sample(away, _STARTS)
        paints = [
            paint
            for paint in paints_up_to(changes)
            if changes_in(paint) == changes and (not changes or paint[room] != TRAINING_PAINT[room])
        ]
        trials += [
            NavTrial(layout, paint, target, start) for start, paint in zip(starts, itertools.cycle(paints))
        ]
    return trials


@torch.no_grad()
def run_trials(agent: Agent, world: World, trials: Sequence[NavTrial]) -> list[NavOutcome]:
    """Actions are sampled, as in training, because an agent that always takes its likeliest one can loop."""
    firsts = torch.tensor([world.first_rows[each.layout, each.paint] for each in trials])
    rows, targets = (
        firsts + torch.tensor([each.start for each in trials]),
        torch.tensor([each.target for each in trials]),
    )
    paths, successes = [[each.start] for each in trials], torch.zeros(len(trials), dtype=torch.bool)
    running, state = torch.arange(len(trials)), torch.zeros(len(trials), agent.width)
    actions = torch.full_like(running, DONE)
    for _ in range(MAX_STEPS):
        logits, _, state = agent(
            agent.perceive(world.features[rows])[None], targets[None], actions[None], state
        )
        actions = logits[0].softmax(dim=1).multinomial(1)[:, 0]
        successes[running], rows = world.found(rows, targets, actions), world.moves[rows, actions]
        for trial, pose in zip(running.tolist(), (rows - firsts[running]).tolist(), strict=True):
            paths[trial].append(pose)
        goes_on = actions != DONE
        running, rows, targets, actions, state = (
            each[goes_on] for each in (running, rows, targets, actions, state)
        )
        if not len(running):
            break
    return list(map(NavOutcome, paths, successes.tolist()))
