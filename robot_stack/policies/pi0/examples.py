"""A study's demos as π0's training examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robot_stack.core.images import fit_square_as_openpi
from robot_stack.core.types import Integers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.pi0_transforms import NormStats, Pi0Transforms, chunks_of, stroke_of
from robot_stack.datasets.steps import AlignedSteps, align
from robot_stack.datasets.trim import active_steps
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.prompt import Prompter

_SHIFT_SHARE = 0.025
"""About what openpi's random crop to 95% moves an image by."""


class Pi0Examples:
    """The images are kept in the file `cache`, as a day's demos would fill the memory."""

    def __init__(
        self, episodes: Sequence[EpisodeFile], rate_hz: float, network: Any, prompter: Prompter, cache: Path
    ) -> None:
        self._network, horizon, size = network, network.config.chunk_size, networks.image_size_of(network)
        steps = [_active(episode, rate_hz) for episode in episodes]
        self._states = np.concatenate([each.states for each in steps])
        self._chunks = np.concatenate([chunks_of(each.actions, horizon) for each in steps])
        stroke_m = stroke_of(self._states[:, 6])
        stats = NormStats.of([(each.states, each.actions) for each in steps], horizon, stroke_m)
        self.boundary = Pi0Transforms(stats, stroke_m)
        self._prompts = [
            prompt
            for episode, each in zip(episodes, steps, strict=True)
            for prompt in [prompter.tokens(episode.info.instruction)] * len(each.states)
        ]
        self._images = np.memmap(cache, np.uint8, "w+", shape=(len(self._states), size, size, 3))
        pairs = zip(episodes, steps, strict=True)
        images = (
            image for episode, each in pairs for image in episode.images(episode.info.camera, each.frame_rows)
        )
        for row, image in enumerate(images):
            self._images[row] = fit_square_as_openpi(image, size)

    def __len__(self) -> int:
        return len(self._states)

    def batch(self, rows: Integers) -> dict[str, Tensor]:
        """It draws from torch's generator."""
        network, states = self._network, self._states[rows]
        size = self._images.shape[1]
        most = round(size * _SHIFT_SHARE)
        down, across = (np.arange(size) + torch.randint(-most, most + 1, (2, len(rows), 1)).numpy()).clip(
            0, size - 1
        )
        images = self._images[rows[:, None, None], down[:, :, None], across[:, None, :]]
        inputs = networks.inputs_for(
            network, images, self.boundary.state_in(states), [self._prompts[i] for i in rows]
        )
        actions = networks.padded(
            self.boundary.actions_in(self._chunks[rows], states), network.config.max_action_dim
        )
        return inputs | {"actions": actions.to(network.device)}


def _active(episode: EpisodeFile, rate_hz: float) -> AlignedSteps:
    steps = align(episode, rate_hz, episode.info.camera)
    kept = active_steps(steps.states, steps.actions, rate_hz)
    return AlignedSteps(steps.states[kept], steps.actions[kept], steps.frame_rows[kept])
