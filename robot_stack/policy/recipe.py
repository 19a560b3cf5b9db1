"""How the small policy is built and trained. Policies that are compared share one recipe."""

from pydantic import Field

from robot_stack.core.records import Record


class Recipe(Record):
    seed: int = 0
    steps: int = Field(default=2500, ge=1)
    blind: bool = False
    """Leaves the picture out, to show how much of a score needs no vision."""
    image_size: int = Field(default=64, ge=16, le=512)
    horizon: int = Field(default=16, ge=1, le=1000)
    replan_steps: int = 4
    batch_size: int = 32
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    shift_px: int = 4
