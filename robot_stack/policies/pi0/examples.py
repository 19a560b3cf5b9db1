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
from robot_stack.datasets.pi0_transforms import NormStats, Pi0Transforms, pi0_image_keys, stroke_of
from robot_stack.datasets.steps import AlignedSteps, active_steps, align, chunks_of, common_slots
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.prompt import PromptTokenizer

_SHIFT_SHARE = 0.025
"""About what openpi's random crop to 95% moves an image by."""


class Pi0Examples:
    """Resized images are memory-mapped from the file `cache`, as a day's demos would not fit in memory."""

    def __init__(
        self,
        episodes: Sequence[EpisodeFile],
        rate_hz: float,
        network: Any,
        tokenizer: PromptTokenizer,
        cache: Path,
    ) -> None:
        self._network, horizon, size = network, network.config.chunk_size, networks.image_size_of(network)
        steps = [_active(episode, rate_hz) for episode in episodes]
        self._states = np.concatenate([each.states for each in steps])
        self._chunks = np.concatenate([chunks_of(each.actions, horizon) for each in steps])
        joints = episodes[0].info.joints
        stroke_m = stroke_of(self._states[:, joints.grippers])
        stats = NormStats.of([(each.states, each.actions) for each in steps], horizon, stroke_m, joints)
        self.transforms = Pi0Transforms(stats, stroke_m)
        self._prompts: list[list[int]] = []
        slots = pi0_image_keys(common_slots(episodes))
        self._images = np.memmap(cache, np.uint8, "w+", shape=(len(self._states), len(slots), size, size, 3))
        for episode, each in zip(episodes, steps, strict=True):
            prompt = tokenizer.tokens(episode.info.instruction)
            for images in each.images():
                self._images[len(self._prompts)] = [
                    fit_square_as_openpi(images[slot], size) for slot in slots
                ]
                self._prompts.append(prompt)

    def __len__(self) -> int:
        return len(self._states)

    def batch(self, rows: Integers) -> dict[str, Tensor]:
        """The model's inputs for these rows. torch's global generator shifts the base image at random.

        As in openpi, wrist images are not shifted, because the fingers always stand in the same pixels.
        """
        network, states = self._network, self._states[rows]
        size = self._images.shape[2]
        margin = round(size * _SHIFT_SHARE)
        shifts = torch.randint(-margin, margin + 1, (2, len(rows), 1)).numpy()
        down, across = (np.arange(size) + shifts).clip(0, size - 1)
        images = self._images[rows]
        images[:, 0] = self._images[rows[:, None, None], 0, down[:, :, None], across[:, None, :]]
        prompts = [self._prompts[row] for row in rows]
        inputs = networks.inputs_for(network, images, self.transforms.state_in(states), prompts)
        actions = self.transforms.actions_in(self._chunks[rows], states)
        inputs["actions"] = networks.padded(actions, network.config.max_action_dim).to(network.device)
        return inputs


def _active(episode: EpisodeFile, rate_hz: float) -> AlignedSteps:
    steps = align(episode, rate_hz)
    kept = active_steps(steps.states, steps.actions, rate_hz, episode.info.joints)
    return steps.select(np.asarray(kept))
