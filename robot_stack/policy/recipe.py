"""How the small policy is built and trained. Policies that are compared share one recipe."""

import json
from pathlib import Path

from pydantic import Field

from robot_stack.core.records import Record, parse_record
from robot_stack.data.manifest import MANIFEST_FILE, read_checkpoint_manifest


class Recipe(Record):
    seed: int = 0
    steps: int = Field(default=2000, ge=1)
    blind: bool = False
    """Leaves the picture out, to show how much of a score needs no vision."""
    image_size: int = Field(default=64, ge=16, le=512)
    horizon: int = Field(default=16, ge=1, le=1000)
    width: int = Field(default=256, ge=4, le=4096)
    """Of the hidden layers. The picture gets half as many features, and text and state a quarter each."""
    replan_steps: int = 4
    batch_size: int = 32
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    shift_px: int = 4

    @classmethod
    def with_steps(cls, steps: int | None, *, seed: int, blind: bool = False) -> "Recipe":
        return cls(seed=seed, blind=blind, steps=steps or cls().steps)

    @classmethod
    def of_checkpoint(cls, folder: Path) -> "Recipe":
        return parse_record(cls, json.dumps(read_checkpoint_manifest(folder).recipe), folder / MANIFEST_FILE)
