"""How the keypose policy is trained. Policies that are compared should share one config."""

from pydantic import Field

from robot_stack.core.records import Record
from robot_stack.robot.models import ModelName

KIND = "keypose"
IMAGE_SHAPE = (192, 256)
"""The height and width to which every camera's image is stretched."""


class KeyposeConfig(Record):
    seed: int = 0
    steps: int = Field(default=600, ge=1)
    """For each of the two networks."""
    blind: bool = False
    """Leaves the images out, to show how much of a score needs no vision."""
    batch_size: int = 32
    learning_rate: float = 4e-3
    pixel_noise: float = 0.5
    """Added to the coarse image, on a scale of -1 to 1, so that its network cannot memorise the demos."""
    shift_px: int = 2
    arm_model: ModelName = "piper"
    """That of the demos. Training fills it in."""
