"""Trains the small policy on a study's demos, by behaviour cloning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from robot_stack.core.errors import check_choice
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.core.types import Image
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.steps import active_steps, align, aligned_steps, chunks_of, common_slots
from robot_stack.datasets.study import Study
from robot_stack.policies.bridge_augmentation import BridgeAugmentation, bridge_groups, mean_differences
from robot_stack.policies.checkpoint_files import save_checkpoint, serialise
from robot_stack.policies.instructions import embed_instruction
from robot_stack.policies.language_augmentation import LanguageAugmentation
from robot_stack.policies.reservation import reserved
from robot_stack.policies.small.network import Network
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.policies.training_set import trainable, training_manifest
from robot_stack.robot.grasp import grasp_row
from robot_stack.robot.joints import JointLayout
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.vectors import Vectoriser

_MIN_JOINT_SCALE_RAD, _MIN_GRIPPER_SCALE_M = 0.1, 0.01
"""Lower bounds, because normalising a joint that hardly moves would amplify its noise."""
_REPORT_EVERY = 25

_ImageBatcher = Callable[[Tensor], Tensor]
"""Gives the network's image input, pixels or frozen features, for some rows of the examples."""


@dataclass(frozen=True)
class Examples:
    joints: JointLayout
    slots: int
    images: list[Image]
    """The first row's image in each slot, then the second row's, and so on."""
    states: Tensor
    texts: Tensor
    chunks: Tensor
    approach: Tensor
    """The rows at which the gripper has not closed yet."""
    tags: list[Mapping[str, str]]

    @classmethod
    def of(cls, episodes: Sequence[EpisodeFile], rate_hz: float, config: TrainConfig) -> "Examples":
        """With a frozen encoder, which is slow, it takes only the steps at which the policy would replan."""
        stride = config.replan_steps if config.encoder else 1
        joints, slots = episodes[0].info.joints, common_slots(episodes)
        images, states, texts, chunks, approach = [], [], [], [], []
        tags: list[Mapping[str, str]] = []
        for episode in episodes:
            info, steps = episode.info, align(episode, rate_hz)
            rows = np.arange(0, len(steps.states), stride)
            if info.correction:  # Its idle end is mid-task, where the policy must not learn to stop.
                rows = rows[rows < active_steps(steps.states, steps.actions, rate_hz, joints).stop]
            observed = islice(aligned_steps(episode, rate_hz, config.image_size, stride=stride), len(rows))
            images += [each.images[slot] for each, _ in observed for slot in slots]
            states.append(steps.states[rows])
            texts += [embed_instruction(info.instruction)] * len(rows)
            tags += [info.tags] * len(rows)
            chunks.append(chunks_of(steps.actions, config.horizon, rows))
            approach.append(rows <= (grasp_row(steps.actions[:, joints.grippers[0]]) or len(steps.actions)))
        return cls(
            joints,
            len(slots),
            images,
            torch.tensor(np.concatenate(states), dtype=torch.float32),
            torch.stack(texts),
            torch.tensor(np.concatenate(chunks), dtype=torch.float32),
            torch.from_numpy(np.flatnonzero(np.concatenate(approach))),
            tags,
        )


def train(
    study: Study,
    name: str,
    config: TrainConfig,
    episodes: Sequence[EpisodeFile],
    listener: Listener = ignore,
    workers: Workers = IN_PROCESS,
) -> Manifest:
    """Trains on the `episodes` that held-out cells do not protect, and saves the checkpoint `name`."""
    episodes = trainable(study.store, name, episodes)
    if config.vary is not None:  # Both fail before any image is read.
        check_choice("--vary", "nuisance factor", config.vary, study.design.names("nuisance"))
        bridge_groups([episode.info.tags for episode in episodes], config.vary)
    with reserved(study.paths, name):
        examples, layer = Examples.of(episodes, study.design.rate_hz, config), None
        if config.encoder and not config.blind:
            encoder = Encoder.find(config.encoder, "--encoder")
            vectoriser = Vectoriser(study.paths.features, listener, workers)
            texts = vectoriser.texts(config.descriptions, encoder) if config.descriptions else None
            features = torch.from_numpy(vectoriser.patches(examples.images, encoder))
            descriptions = features[0, :0] if texts is None else torch.from_numpy(texts)
            layer = LanguageAugmentation(descriptions, features, config.alpha)
            measured = {"revision": encoder.revision, "feature_shape": tuple(features.shape[1:])}
            config = config.model_copy(update=measured)
            images_at = _frozen_features(features, examples, config)
        else:
            images_at = _random_crops(examples, config)

        torch.set_num_threads(config.threads)
        torch.manual_seed(config.seed)
        network = Network(config, len(examples.joints), examples.slots, layer)
        _fit(network, examples, images_at, config, listener)
        weights, checkpoint_id = serialise(network.state_dict())
        manifest = training_manifest(
            study.design,
            episodes,
            id=checkpoint_id,
            kind=config.kind,
            image_size=config.image_size,
            replan_steps=config.replan_steps,
            recipe=config.model_dump(mode="json"),
        )
        save_checkpoint(study.paths.checkpoint(name), study.paths.drafts, weights, manifest)
    return manifest


def _fit(
    network: Network, examples: Examples, images_at: _ImageBatcher, config: TrainConfig, listener: Listener
) -> None:
    actions = examples.chunks.flatten(0, 1) if config.encoder else examples.chunks[:, 0]
    network.mean.copy_(actions.mean(dim=0))
    min_scale = torch.full_like(network.scale, _MIN_JOINT_SCALE_RAD)
    min_scale[examples.joints.grippers] = _MIN_GRIPPER_SCALE_M
    network.scale.copy_(actions.std(dim=0, correction=0).maximum(min_scale))

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=config.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, config.learning_rate, total_steps=config.steps)
    from_approach = round(config.approach_share * config.batch_size)
    for step in range(1, config.steps + 1):
        rows = torch.randint(len(examples.states), (config.batch_size,))
        if from_approach:
            rows[:from_approach] = examples.approach[torch.randint(len(examples.approach), (from_approach,))]
        predicted = network(images_at(rows), examples.states[rows], examples.texts[rows])
        loss = ((predicted - examples.chunks[rows]) / network.scale).abs().mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        if step % _REPORT_EVERY == 0 or step == config.steps:
            listener(Progress(step, config.steps, f"loss {loss.item():.3f}"))


def _frozen_features(features: Tensor, examples: Examples, config: TrainConfig) -> _ImageBatcher:
    by_row = torch.unflatten(features, 0, (-1, examples.slots))
    if config.vary is None:
        return by_row.__getitem__
    vary = BridgeAugmentation(mean_differences(by_row, bridge_groups(examples.tags, config.vary)))
    return lambda rows: vary.forward(by_row[rows])


def _random_crops(examples: Examples, config: TrainConfig) -> _ImageBatcher:
    """Random-shift augmentation: pads each image, and crops it at a random offset."""
    size, margin = config.image_size, (config.shift_px, config.shift_px)
    padded = np.pad(np.stack(examples.images), ((0, 0), margin, margin, (0, 0)), mode="edge")

    def images_at(rows: Tensor) -> Tensor:
        places = (rows[:, None] * examples.slots + torch.arange(examples.slots)).flatten().tolist()
        offsets = torch.randint(2 * config.shift_px + 1, (len(places), 2)).tolist()
        crops = [padded[at, y : y + size, x : x + size] for at, (y, x) in zip(places, offsets, strict=True)]
        return torch.from_numpy(np.stack(crops).reshape(len(rows), -1, size, size, 3))

    return images_at
