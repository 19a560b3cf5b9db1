"""Trains the small policy on a study's demos, by behaviour cloning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.data.episode import Episode
from robot_stack.data.manifest import Manifest
from robot_stack.data.steps import aligned_steps
from robot_stack.data.study import Study
from robot_stack.policy import checkpoint
from robot_stack.policy.curriculum import labelled_cells, trainable
from robot_stack.policy.pi0.boundary import chunks_of
from robot_stack.policy.recipe import Recipe
from robot_stack.policy.small import Network, embed_instruction

_MIN_SCALE = (0.1,) * 6 + (0.01,)
"""Normalising a joint that hardly moves would blow up its noise."""
_THREADS = 2
"""Fixed, so that a seed gives the same weights whatever the count of cores. More gain little."""
_REPORT_EVERY = 25


@dataclass(frozen=True)
class _Examples:
    images: Tensor
    states: Tensor
    texts: Tensor
    chunks: Tensor


def train(
    study: Study, name: str, recipe: Recipe, episodes: Sequence[Episode], listener: Listener = ignore
) -> Manifest:
    """Trains on those of `episodes` that are not in a held-out cell, and saves the checkpoint `name`."""
    spec, episodes = study.design, trainable(study, name, episodes)

    network = _fit(_load_examples(episodes, spec.rate_hz, recipe), recipe, listener)
    weights, checkpoint_id = checkpoint.serialise(network)
    manifest = Manifest(
        id=checkpoint_id,
        kind=checkpoint.KIND,
        rate_hz=spec.rate_hz,
        image_size=recipe.image_size,
        replan_steps=recipe.replan_steps,
        cells=labelled_cells(study, episodes),
        episodes=tuple(episode.info.id for episode in episodes),
        recipe=recipe.model_dump(),
    )
    checkpoint.save_checkpoint(study.checkpoint_dir(name), study.drafts_dir, weights, manifest)
    return manifest


def _load_examples(episodes: Sequence[Episode], rate_hz: float, recipe: Recipe) -> _Examples:
    images, states, texts, chunks = [], [], [], []
    for episode in episodes:
        steps = list(aligned_steps(episode, rate_hz, recipe.image_size))
        images += [observation.image for observation, _ in steps]
        states += [observation.state for observation, _ in steps]
        texts += [embed_instruction(episode.info.instruction)] * len(steps)
        chunks.append(chunks_of(np.array([action for _, action in steps]).reshape(-1, 7), recipe.horizon))
    margin = (recipe.shift_px, recipe.shift_px)
    return _Examples(
        torch.from_numpy(np.pad(np.stack(images), ((0, 0), margin, margin, (0, 0)), mode="edge")),
        torch.tensor(np.stack(states), dtype=torch.float32),
        torch.stack(texts),
        torch.tensor(np.concatenate(chunks), dtype=torch.float32),
    )


def _fit(examples: _Examples, recipe: Recipe, listener: Listener) -> Network:
    torch.set_num_threads(_THREADS)
    torch.manual_seed(recipe.seed)
    network = Network(recipe)
    actions = examples.chunks[:, 0]
    network.mean.copy_(actions.mean(dim=0))
    network.scale.copy_(actions.std(dim=0, correction=0).maximum(torch.tensor(_MIN_SCALE)))

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, total_steps=recipe.steps)
    for step in range(1, recipe.steps + 1):
        rows = torch.randint(len(actions), (recipe.batch_size,))
        images = _shifted(examples.images, rows, recipe)
        predicted = network(images, examples.states[rows], examples.texts[rows])
        loss = ((predicted - examples.chunks[rows]) / network.scale).abs().mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        if step % _REPORT_EVERY == 0 or step == recipe.steps:
            listener(Progress(step, recipe.steps, f"loss {loss.item():.3f}"))
    return network


def _shifted(padded: Tensor, rows: Tensor, recipe: Recipe) -> Tensor:
    """Crops each padded picture at a random offset."""
    size = recipe.image_size
    offsets = torch.randint(2 * recipe.shift_px + 1, (len(rows), 2)).tolist()
    crops = zip(rows.tolist(), offsets, strict=True)
    return torch.stack([padded[row, top : top + size, left : left + size] for row, (top, left) in crops])
