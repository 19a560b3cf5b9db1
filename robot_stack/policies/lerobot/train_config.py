"""How the reproductions train a tiny LeRobot policy from scratch. A lab's own is trained by LeRobot."""

import importlib.util
import logging
from collections.abc import Sequence
from typing import Literal

from pydantic import JsonValue

from robot_stack.core.errors import RobotStackError
from robot_stack.core.extras import Extra
from robot_stack.core.progress import Listener
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.policies.lerobot.checkpoint import KIND
from robot_stack.policies.protocol import Policy
from robot_stack.policies.train_config import BaseTrainConfig

_MODULES = ("lerobot", "datasets", "diffusers", "num2words")


class LeRobotTrainConfig(BaseTrainConfig):
    kind = KIND

    blind: Literal[False] = False
    policy: Literal["diffusion", "smolvla"]
    options: dict[str, JsonValue]
    """Fields of LeRobot's config for the policy, as in `lerobot-train --policy.NAME=VALUE`."""
    batch_size: int = 32
    learning_rate: float = 2e-3
    start_repeats: int = 1
    """See `training_rows`."""

    @property
    def extras(self) -> tuple[Extra, ...]:
        return ("policy", "lerobot")

    def train(self, study: Study, name: str, episodes: Sequence[EpisodeFile], listener: Listener) -> None:
        from robot_stack.policies.lerobot.training import train_lerobot

        train_lerobot(study, name, self, episodes, listener)

    def load(self, study: Study, name: str) -> Policy:
        logging.getLogger().addFilter(_is_not_about_the_cpu)
        return super().load(study, name)


def _is_not_about_the_cpu(record: logging.LogRecord) -> bool:
    """LeRobot warns at each load that a CPU will be slow, which it is not for these policies."""
    return not record.getMessage().startswith("No accelerated backend")


def require_lerobot() -> None:
    """Raises, with the install commands, unless LeRobot is there with what its tiny policies need."""
    if not all(map(importlib.util.find_spec, _MODULES)):
        raise RobotStackError(
            "This command needs LeRobot, which is best kept in an environment of its own. Make one with "
            "Python 3.12 or later. In the robot-stack checkout, run "
            'pip install "lerobot[dataset,diffusion,smolvla]==0.7.1" ".[sim,pi0,lerobot]" with its pip, '
            "and then run this command there."
        )
