"""Chooses the demos that a policy is trained on, and records them in its manifest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Integers
from robot_stack.datasets.conventions import Conventions
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.manifest import Manifest, label_cells, wire_key
from robot_stack.datasets.steps import common_slots
from robot_stack.design.spec import Design
from robot_stack.policies.reservation import check_name_is_free

_START_STEPS = 4


def trainable(store: EpisodeStore, name: str, episodes: Sequence[EpisodeFile]) -> list[EpisodeFile]:
    """Leaves out the demos that held-out cells protect. It raises if the checkpoint `name` already exists."""
    check_name_is_free(store.paths, name)
    chosen = [each for each in episodes if not store.is_held_out(each.info.tags, each.info.derivation)]
    if not chosen:
        raise InputError(f"{store.paths.root} has no demos to train on; run `robot-stack collect`.")
    for episode in chosen:
        episode.check_piper("trained on")
    common_slots(chosen)
    return chosen


def training_rows(step_numbers: Integers, start_repeats: int) -> Integers:
    """The rows to draw batches from, in which each demo's first steps are listed `start_repeats` times.

    Only those steps teach a policy to choose its target, because later the joint state gives it away.
    `step_numbers` holds each row's place in its demo.
    """
    return np.repeat(np.arange(len(step_numbers)), np.where(step_numbers < _START_STEPS, start_repeats, 1))


def training_manifest(design: Design, episodes: Sequence[EpisodeFile], **fields: Any) -> Manifest:
    """The manifest of a policy trained on `episodes`. `fields` are those that depend on its kind."""
    views = ((design.cell(each.info.tags), each.info.label) for each in episodes)
    return Manifest(
        rate_hz=design.rate_hz,
        images=tuple(map(wire_key, common_slots(episodes))),
        conventions=Conventions(columns=episodes[0].info.columns),
        cells=label_cells(design, views),
        episodes=tuple(each.info.id for each in episodes),
        cameras=design.images,
        **fields,
    )
