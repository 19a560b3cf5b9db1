"""A study's demos as training examples for π0 or π0.5."""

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
        variant = networks.variant_of(network)
        # Requests carry float32. Unrounded, a joint that rests at its 1% quantile would change its bin.
        precision = np.float32 if variant.state_in_prompt else np.float64
        motions = [(each.states.astype(precision).astype(np.float64), each.actions) for each in steps]
        self._states = np.concatenate([states for states, _ in motions])
        self._chunks = np.concatenate([chunks_of(each.actions, horizon) for each in steps])
        self.step_numbers = np.concatenate([np.arange(len(each.states)) for each in steps])
        joints = episodes[0].info.joints
        stroke_m = stroke_of(self._states[:, joints.grippers])
        stats = NormStats.of(motions, horizon, stroke_m, joints)
        self.transforms = Pi0Transforms(stats, stroke_m, variant.quantiles)
        self._prompts: list[list[int]] = []
        slots = pi0_image_keys(common_slots(episodes))
        self._images = np.memmap(cache, np.uint8, "w+", shape=(len(self._states), len(slots), size, size, 3))
        for episode, each in zip(episodes, steps, strict=True):
            for images in each.images():
                row = len(self._prompts)
                self._images[row] = [fit_square_as_openpi(images[slot], size) for slot in slots]
                state = self.transforms.state_in(self._states[row])
                self._prompts.append(tokenizer.tokens(episode.info.instruction, state))

    def __len__(self) -> int:
        return len(self._states)

    def batch(self, rows: Integers) -> dict[str, Tensor]:
        """The model's inputs for these rows, with all that is random drawn from torch's global generator.

        That is a shift of the base image, and the flow's time and noise.
        As in openpi, wrist images are not shifted, because the fingers always stand in the same pixels.
        """
        network, config, states = self._network, self._network.config, self._states[rows]
        size = self._images.shape[2]
        margin = round(size * _SHIFT_SHARE)
        shifts = torch.randint(-margin, margin + 1, (2, len(rows), 1)).numpy()
        down, across = (np.arange(size) + shifts).clip(0, size - 1)
        images = self._images[rows]
        images[:, 0] = self._images[rows[:, None, None], 0, down[:, :, None], across[:, None, :]]
        prompts = [self._prompts[row] for row in rows]
        inputs = networks.inputs_for(network, images, self.transforms.state_in(states), prompts)
        actions = self.transforms.actions_in(self._chunks[rows], states)
        targets = networks.padded(actions, config.max_action_dim)
        times = torch.distributions.Beta(config.time_sampling_beta_alpha, config.time_sampling_beta_beta)
        flow = {
            "actions": targets,
            "timestep": times.sample((len(rows),)) * config.time_sampling_scale + config.time_sampling_offset,
            "noise": torch.randn_like(targets),
        }
        return inputs | {key: each.to(network.device) for key, each in flow.items()}


def _active(episode: EpisodeFile, rate_hz: float) -> AlignedSteps:
    steps = align(episode, rate_hz)
    kept = active_steps(steps.states, steps.actions, rate_hz, episode.info.joints)
    return steps.select(np.asarray(kept))
