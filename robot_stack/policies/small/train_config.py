"""How the small policy is built and trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from robot_stack.core.errors import InputError
from robot_stack.core.extras import Extra
from robot_stack.core.progress import Listener
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.policies.protocol import Policy
from robot_stack.policies.train_config import BaseTrainConfig

FROZEN_IMAGE_SIZE = 224
MAX_DESCRIPTIONS = 1000
ALPHA = 0.5
"""The default strength of language augmentation, tuned for unit-length SigLIP features on seed 100."""

_MAX_ALPHA = 1000
_Extent = Annotated[int, Field(ge=1, le=8192)]


class TrainConfig(BaseTrainConfig):
    kind = "small"
    measured = frozenset({"revision", "feature_shape"})

    steps: int = Field(default=2000, ge=1)
    image_size: int = Field(default=64, ge=16, le=512)
    horizon: int = Field(default=16, ge=1, le=1000)
    width: int = Field(default=256, ge=4, le=4096)
    """The hidden layers' width. Each image gets half as many features, text and state a quarter each."""
    replan_steps: int = 4
    batch_size: int = 32
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    shift_px: int = 4
    stem: Literal["convolutions", "patches"] = "convolutions"
    """With "patches", 4-pixel patches replace the first two convolutions, at a third of the cost."""
    film: bool = False
    """FiLM conditioning: the instruction scales and shifts the channels of the first vision layer."""
    approach_share: float = Field(default=0, ge=0, le=1)
    """The share of each batch that is drawn from before the grasp, where the object is chosen."""
    threads: int = Field(default=2, ge=1)
    """Fixed, so that a seed gives the same weights whatever the count of cores."""
    encoder: str | None = None
    """The name of a frozen vision-language model that replaces the convolutions."""
    revision: str = ""
    """The encoder's revision. Training fills it in."""
    feature_shape: tuple[_Extent, _Extent] = (1, 1)
    """The encoder's number of patches an image, and their width. Training fills it in."""
    descriptions: tuple[str, ...] = Field(default=(), max_length=MAX_DESCRIPTIONS)
    alpha: float = Field(default=0, ge=0)
    """How strongly language augmentation adds the differences between `descriptions`."""
    vary: str | None = None
    """The nuisance factor whose differences, as the bridge demos show them, are added to the features."""

    @classmethod
    def with_steps(cls, steps: int | None, *, seed: int, blind: bool = False) -> "TrainConfig":
        return cls(seed=seed, blind=blind, steps=steps or cls().steps)

    @property
    def extras(self) -> tuple[Extra, ...]:
        return ("features" if self.encoder else "policy",)

    def train(self, study: Study, name: str, episodes: Sequence[EpisodeFile], listener: Listener) -> None:
        from robot_stack.policies.small.training import train

        train(study, name, self, episodes, listener)

    def load(self, study: Study, name: str) -> Policy:
        """Its encoder caches features in the study, as conditions share their trials' first frames."""
        from robot_stack.policies.small.checkpoint import load_checkpoint

        return load_checkpoint(study.paths.checkpoint(name), study.paths.features)

    def on_features(
        self, encoder: str, descriptions: Sequence[str], alpha: float | None, vary: str | None = None
    ) -> "TrainConfig":
        """A copy that trains on frozen features, with language augmentation if there are `descriptions`."""
        texts = tuple(dict.fromkeys(text.strip() for text in descriptions))
        if not encoder.strip():
            raise InputError("--encoder is empty; give a model's name or folder.")
        if (texts or alpha is not None) and not (2 <= len(texts) <= MAX_DESCRIPTIONS and all(texts)):
            raise InputError(f"Give --describe from 2 to {MAX_DESCRIPTIONS} times, each with another text.")
        if alpha is not None and not 0 < alpha <= _MAX_ALPHA:
            raise InputError(f"--alpha is {alpha}; give a number above 0, up to {_MAX_ALPHA}.")
        folder = Path(encoder)
        name = str(folder.resolve()) if folder.is_dir() else encoder  # A server may start in another folder.
        changes = {"encoder": name, "descriptions": texts, "alpha": (alpha or ALPHA) * bool(texts)}
        return self.model_copy(
            update={"image_size": FROZEN_IMAGE_SIZE, "film": True, "vary": vary, **changes}
        )
