"""How π0 is fine-tuned. The defaults are those of the shortcut paper."""

import math

from pydantic import Field

from robot_stack.core.records import Record

TINY = "tiny"
"""In place of a base: the same model class, small and random, for trying the way out on a CPU."""


class Pi0TrainConfig(Record):
    base: str = "lerobot/pi0_base"
    seed: int = 0
    steps: int = Field(default=10_000, ge=1)
    batch_size: int = 32
    micro_batch: int = 4
    """Gradients are summed over parts of this size, to save memory."""
    learning_rate: float = 2.5e-5
    warm_up_steps: int = 1000
    decay_steps: int = 30_000
    lora_rank: int = 16

    @classmethod
    def of(cls, base: str | None, seed: int, steps: int | None) -> "Pi0TrainConfig":
        """Other counts of steps stretch the schedule."""
        if base == TINY:
            steps = steps or 3000
            return cls(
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
            base=base or cls().base, seed=seed, steps=steps, warm_up_steps=steps // 10, decay_steps=3 * steps
        )

    def rate_at(self, step: int) -> float:
        """A linear warm-up, then a cosine down to a tenth."""
        if step < self.warm_up_steps:
            return self.learning_rate * (step + 1) / (self.warm_up_steps + 1)
        share = min(1.0, (step - self.warm_up_steps) / max(1, self.decay_steps - self.warm_up_steps))
        return self.learning_rate * (0.1 + 0.45 * (1 + math.cos(math.pi * share)))
