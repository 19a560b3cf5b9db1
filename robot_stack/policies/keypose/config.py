"""How the keypose policy is trained."""

from collections.abc import Sequence

from pydantic import Field

from robot_stack.core.progress import Listener
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.policies.train_config import BaseTrainConfig
from robot_stack.robot.models import ModelName

IMAGE_SHAPE = (192, 256)
"""The height and width to which every camera's image is stretched."""


class KeyposeConfig(BaseTrainConfig):
    kind = "keypose"
    measured = frozenset({"arm_model"})

    steps: int = Field(default=600, ge=1)
    """For each of the two networks."""
    batch_size: int = 32
    learning_rate: float = 4e-3
    pixel_noise: float = 0.5
    """Added to the coarse image, on a scale of -1 to 1, so that its network cannot memorise the demos."""
    shift_px: int = 2
    arm_model: ModelName = "piper"
    """That of the demos."""

    def train(self, study: Study, name: str, episodes: Sequence[EpisodeFile], listener: Listener) -> None:
        from robot_stack.policies.keypose.checkpoint import train

        train(study, name, self, episodes, listener)

    def is_trained(self, tensor: str) -> bool:
        return tensor.startswith("coarse." if self.blind else ("coarse.", "fine."))
