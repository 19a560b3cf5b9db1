"""Trains the small policy on a study's demos, by behaviour cloning."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.policies import checkpoint
from robot_stack.policies.language_augmentation import LanguageAugmentation
from robot_stack.policies.small.examples import Examples
from robot_stack.policies.small.network import Network
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.policies.training_set import labelled_cells, trainable
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.vectors import Vectoriser

_MIN_SCALE = (0.1,) * 6 + (0.01,)
"""Normalising a joint that hardly moves would blow up its noise."""
_REPORT_EVERY = 25

_Sight = Callable[[Tensor], Tensor]
"""From rows of the examples to what the network sees of them."""


def train(
    study: Study,
    name: str,
    recipe: TrainConfig,
    episodes: Sequence[EpisodeFile],
    listener: Listener = ignore,
    workers: Workers = IN_PROCESS,
) -> Manifest:
    """Trains on those of `episodes` that may be trained on, and saves the checkpoint `name`."""
    spec, episodes = study.design, trainable(study, name, episodes)
    examples, layer = Examples.of(episodes, spec.rate_hz, recipe), None
    if recipe.encoder and not recipe.blind:
        encoder, vectoriser = (
            Encoder.find(recipe.encoder, "--encoder"),
            Vectoriser(study.paths.features, listener, workers),
        )
        texts = vectoriser.texts(recipe.descriptions, encoder) if recipe.descriptions else None
        features = torch.from_numpy(vectoriser.patches(examples.images, encoder))
        layer = LanguageAugmentation(
            features[0, :0] if texts is None else torch.from_numpy(texts), features, recipe.alpha
        )
        recipe = recipe.model_copy(
            update={"revision": encoder.revision, "feature_shape": tuple(features.shape[1:])}
        )
        sight: _Sight = features.__getitem__
    else:
        sight = _shifted(examples, recipe)

    torch.set_num_threads(recipe.threads)
    torch.manual_seed(recipe.seed)
    network = Network(recipe, layer)
    _fit(network, examples, sight, recipe, listener)
    weights, checkpoint_id = checkpoint.serialise(network)
    manifest = Manifest(
        id=checkpoint_id,
        kind=checkpoint.KIND,
        rate_hz=spec.rate_hz,
        image_size=recipe.image_size,
        replan_steps=recipe.replan_steps,
        cells=labelled_cells(study, episodes),
        episodes=tuple(episode.info.id for episode in episodes),
        recipe=recipe.model_dump(mode="json"),
    )
    checkpoint.save_checkpoint(study.paths.checkpoint(name), study.paths.drafts, weights, manifest)
    return manifest


def _fit(
    network: Network, examples: Examples, sight: _Sight, recipe: TrainConfig, listener: Listener
) -> None:
    actions = examples.chunks.flatten(0, 1) if recipe.encoder else examples.chunks[:, 0]
    network.mean.copy_(actions.mean(dim=0))
    network.scale.copy_(actions.std(dim=0, correction=0).maximum(torch.tensor(_MIN_SCALE)))

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, total_steps=recipe.steps)
    early = round(recipe.approach_share * recipe.batch_size)
    for step in range(1, recipe.steps + 1):
        rows = torch.randint(len(examples.states), (recipe.batch_size,))
        if early:
            rows[:early] = examples.approach[torch.randint(len(examples.approach), (early,))]
        predicted = network(sight(rows), examples.states[rows], examples.texts[rows])
        loss = ((predicted - examples.chunks[rows]) / network.scale).abs().mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        if step % _REPORT_EVERY == 0 or step == recipe.steps:
            listener(Progress(step, recipe.steps, f"loss {loss.item():.3f}"))


def _shifted(examples: Examples, recipe: TrainConfig) -> _Sight:
    """Pads each image, to crop it at a random offset."""
    size, margin = recipe.image_size, (recipe.shift_px, recipe.shift_px)
    padded = np.pad(np.stack(examples.images), ((0, 0), margin, margin, (0, 0)), mode="edge")

    def sight(rows: Tensor) -> Tensor:
        offsets = torch.randint(2 * recipe.shift_px + 1, (len(rows), 2)).tolist()
        crops = zip(rows.tolist(), offsets, strict=True)
        return torch.from_numpy(
            np.stack([padded[row, top : top + size, left : left + size] for row, (top, left) in crops])
        )

    return sight
