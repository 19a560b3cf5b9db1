"""How π0 and π0.5 are fine-tuned. The defaults are those of the shortcut paper."""

import math
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from robot_stack.core.extras import Extra
from robot_stack.core.progress import Listener
from robot_stack.core.records import Record
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.policies.pi0.variants import PI0, Variant
from robot_stack.policies.train_config import BaseTrainConfig

TINY = "tiny"
"""A value of `base` for a small, randomly initialised model, which tests the whole pipeline on a CPU."""


class Pi0TrainConfig(Record):
    variant: Variant = Field(default=PI0, exclude=True)
    base: str = PI0.base
    seed: int = 0
    steps: int = Field(default=10_000, ge=1)
    batch_size: int = 32
    micro_batch: int = 4
    """Gradients are accumulated over micro-batches of this size, to save memory. Their sum is the same."""
    learning_rate: float = 2.5e-5
    warm_up_steps: int = 1000
    decay_steps: int = 30_000
    lora_rank: int = 16
    start_repeats: int = 1
    """See `training_rows`."""

    @classmethod
    def of(cls, base: str | None, seed: int, steps: int | None, variant: Variant = PI0) -> "Pi0TrainConfig":
        """The learning-rate schedule is stretched in proportion to `steps`."""
        if base == TINY:
            steps = steps or 3000
            return cls(
                variant=variant,
                base=TINY,
                seed=seed,
                steps=steps,
                micro_batch=32,
                learning_rate=2e-3,
                warm_up_steps=steps // 20,
                decay_steps=steps,
            )
        steps = steps or cls().steps
        return cls(
            variant=variant,
            base=base or variant.base,
            seed=seed,
            steps=steps,
            warm_up_steps=steps // 10,
            decay_steps=3 * steps,
        )

    def rate_at(self, step: int) -> float:
        """The learning rate: a linear warm-up, then a cosine decay to a tenth."""
        if step < self.warm_up_steps:
            return self.learning_rate * (step + 1) / (self.warm_up_steps + 1)
        share = min(1.0, (step - self.warm_up_steps) / max(1, self.decay_steps - self.warm_up_steps))
        return self.learning_rate * (0.1 + 0.45 * (1 + math.cos(math.pi * share)))


class TinyPi0TrainConfig(BaseTrainConfig):
    """`train --policy pi0 --base tiny`, with the settings that a reproduction may change."""

    kind = PI0.kind

    blind: Literal[False] = False
    learning_rate: float = 2e-3
    start_repeats: int = 1

    @property
    def extras(self) -> tuple[Extra, ...]:
        return ("pi0",)

    def train(self, study: Study, name: str, episodes: Sequence[EpisodeFile], listener: Listener) -> None:
        from robot_stack.policies.pi0.training import train_pi0

        changes = self.model_dump(exclude={"blind"})
        config = Pi0TrainConfig.of(TINY, self.seed, self.steps).model_copy(update=changes)
        train_pi0(study, name, config, None, episodes, listener, lambda caution: None)
