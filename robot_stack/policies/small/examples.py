"""The small policy's training examples, held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robot_stack.core.types import Image
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.steps import MAIN_IMAGE, align, aligned_steps, chunks_of
from robot_stack.policies.small.network import embed_instruction
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.robot.grasp import grasp_row
from robot_stack.robot.joints import JointLayout


@dataclass(frozen=True)
class Examples:
    joints: JointLayout
    images: list[Image]
    states: Tensor
    texts: Tensor
    chunks: Tensor
    approach: Tensor
    """The rows at which the gripper has not closed yet."""

    @classmethod
    def of(cls, episodes: Sequence[EpisodeFile], rate_hz: float, config: TrainConfig) -> "Examples":
        """With a frozen encoder, which is slow, it takes only the steps at which the policy would replan."""
        stride = config.replan_steps if config.encoder else 1
        joints = episodes[0].info.joints
        images, states, texts, chunks, approach = [], [], [], [], []
        for episode in episodes:
            info, steps = episode.info, align(episode, rate_hz, episode.info.camera)
            rows = np.arange(0, len(steps.states), stride)
            observed = aligned_steps(episode, rate_hz, config.image_size, stride=stride)
            images += [each.images[MAIN_IMAGE] for each, _ in observed]
            states.append(steps.states[rows])
            texts += [embed_instruction(info.instruction)] * len(rows)
            chunks.append(chunks_of(steps.actions, config.horizon, rows))
            approach.append(rows <= (grasp_row(steps.actions[:, joints.grippers[0]]) or len(steps.actions)))
        return cls(
            joints,
            images,
            torch.tensor(np.concatenate(states), dtype=torch.float32),
            torch.stack(texts),
            torch.tensor(np.concatenate(chunks), dtype=torch.float32),
            torch.from_numpy(np.flatnonzero(np.concatenate(approach))),
        )
