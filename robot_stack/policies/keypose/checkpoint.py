"""Trains a keypose policy into a checkpoint, and loads it again."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, ignore
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest, wire_key
from robot_stack.datasets.study import Study
from robot_stack.policies.checkpoint_files import WEIGHTS_FILE, read_weights, save_checkpoint, serialise
from robot_stack.policies.keypose.config import IMAGE_SHAPE, KeyposeConfig
from robot_stack.policies.keypose.demos import read_demos, scene_slot
from robot_stack.policies.keypose.locator import Locator
from robot_stack.policies.keypose.motion import Trajectory
from robot_stack.policies.keypose.networks import CoarseNetwork, FineNetwork
from robot_stack.policies.keypose.policy import KeyposePolicy
from robot_stack.policies.keypose.top_down import TopDown
from robot_stack.policies.keypose.training import fit
from robot_stack.policies.reservation import reserved
from robot_stack.policies.training_set import trainable, training_manifest
from robot_stack.robot.models import MODELS

_MOST_TRAJECTORIES = 200


def train(
    study: Study,
    name: str,
    config: KeyposeConfig,
    episodes: Sequence[EpisodeFile],
    listener: Listener = ignore,
) -> Manifest:
    """Trains on the `episodes` that held-out cells do not protect, and saves the checkpoint `name`."""
    episodes = trainable(study.store, name, episodes)
    slot = scene_slot(episodes)
    with reserved(study.paths, name):
        demos = read_demos(episodes, slot, study.design.rate_hz, listener)
        trajectories = [demo.trajectory for demo in demos[:: -(-len(demos) // _MOST_TRAJECTORIES)]]
        weights, checkpoint_id = serialise(_tensors_of(fit(demos, config, listener), trajectories))
        config = config.model_copy(update={"arm_model": demos[0].episode.info.kinematics.name})
        manifest = training_manifest(
            study.design,
            [demo.episode for demo in demos],
            id=checkpoint_id,
            kind=config.kind,
            image_size=IMAGE_SHAPE,
            resize="stretch",
            replan_steps=max(len(each.actions) for each in trajectories),
            recipe=config.model_dump(mode="json"),
        ).model_copy(update={"images": (wire_key(slot),)})
        save_checkpoint(study.paths.checkpoint(name), study.paths.drafts, weights, manifest)
    return manifest


def load_checkpoint(folder: Path, manifest: Manifest) -> KeyposePolicy:
    config = KeyposeConfig.of_checkpoint(folder)
    coarse, fine, weights = CoarseNetwork(blind=config.blind), FineNetwork(), read_weights(folder, manifest)
    try:
        tensors = safetensors.torch.load(weights)
        coarse.load_state_dict(_part(tensors, "coarse"))
        fine.load_state_dict(_part(tensors, "fine"))
    except (RuntimeError, safetensors.SafetensorError):
        raise InputError(
            f"{folder / WEIGHTS_FILE} does not fit its manifest's train config; copy it again."
        ) from None
    locator = Locator(coarse.eval(), fine.eval(), TopDown(**_part(tensors, "top_down")), tensors["bias_m"])
    rows = tensors["demos.rows"].tolist()
    steps = torch.split(tensors["demos.steps"].double(), [length for length, _, _ in rows])
    demos = [
        Trajectory(each[:, 0].numpy(), each[:, 1].numpy(), grasp, release)
        for each, (_, grasp, release) in zip(steps, rows, strict=True)
    ]
    torch.set_num_threads(1)
    return KeyposePolicy(locator, demos, MODELS[config.arm_model], manifest)


def _tensors_of(locator: Locator, demos: Sequence[Trajectory]) -> dict[str, Tensor]:
    steps = [torch.stack([torch.tensor(each.states), torch.tensor(each.actions)], dim=1) for each in demos]
    return {
        **locator.coarse.state_dict(prefix="coarse."),
        **locator.fine.state_dict(prefix="fine."),
        **{f"top_down.{name}": value for name, value in vars(locator.top_down).items()},
        "bias_m": locator.bias_m,
        "demos.steps": torch.cat(steps).float(),
        "demos.rows": torch.tensor([(len(each.states), each.grasp, each.release) for each in demos]),
    }


def _part(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    return {key.split(".", 1)[1]: value for key, value in tensors.items() if key.startswith(f"{name}.")}
