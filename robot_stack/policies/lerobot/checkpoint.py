"""Reads what a LeRobot checkpoint's files say about it. This needs neither LeRobot nor torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from safetensors import SafetensorError
from safetensors.numpy import load_file

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record
from robot_stack.core.types import Floats

KIND = "lerobot"
STATE = "observation.state"
ACTION = "action"
IMAGE_PREFIX = "observation.images."
ADAPTER_FILE = "adapter_model.safetensors"

_CONFIG_FILE = "config.json"
_TRAIN_CONFIG_FILE = "train_config.json"
_PROCESSOR_FILES = ("policy_preprocessor.json", "policy_postprocessor.json")
_PLACES = (".", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")


class Feature(Record):
    type: str
    shape: tuple[int, ...]


class PolicyConfig(Record):
    type: str
    input_features: dict[str, Feature]
    output_features: dict[str, Feature]
    n_obs_steps: int = Field(default=1, ge=1, le=16)
    n_action_steps: int | None = Field(default=None, ge=1)
    chunk_size: int | None = None
    action_chunk_size: int | None = None
    """VQ-BeT's name for `chunk_size`."""

    @property
    def replan_steps(self) -> int:
        """As many as LeRobot executes, but at most half a chunk, so that the next one arrives in time."""
        length = self.chunk_size or self.action_chunk_size or self.n_action_steps or 1
        return max(1, min(self.n_action_steps or length, length // 2))


class DatasetConfig(Record):
    repo_id: str
    root: str | None = None
    subfolder: str | None = None
    episodes: tuple[int, ...] | None = None
    exclude_episodes: tuple[int, ...] | None = None
    eval_split: float = Field(default=0.0, ge=0, lt=1)


class _TrainedPolicy(Record):
    pretrained_path: str | None = None


class TrainConfig(Record):
    dataset: DatasetConfig
    policy: _TrainedPolicy = _TrainedPolicy()
    resume: bool = False


class _Step(Record):
    registry_name: str = ""
    config: dict[str, Any] = Field(default_factory=dict)
    state_file: str | None = None


class _Processor(Record):
    steps: tuple[_Step, ...]


def find_checkpoint(folder: Path) -> Path | None:
    """The `pretrained_model` folder, given that or a folder above it. None if LeRobot did not write it.

    The link `last` is resolved, because a running training moves it.
    """
    for place in (folder / each for each in _PLACES):
        if (place / _PROCESSOR_FILES[0]).is_file() or _is_policy_config(place / _CONFIG_FILE):
            return place.resolve()
    return None


def _is_policy_config(path: Path) -> bool:
    try:
        return "output_features" in json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def weight_files(folder: Path) -> list[Path]:
    """The model's file, or its shards."""
    found = [*folder.glob("model.safetensors")] or sorted(folder.glob("model-*.safetensors"))
    if not found:
        raise InputError(
            f"{folder} has no model.safetensors, so the policy would have random weights; copy the whole "
            "checkpoint again. Weights in other formats are not read, as they can run code."
        )
    return found


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: PolicyConfig
    train_config: TrainConfig | None
    steps: tuple[_Step, ...]
    """Those of the preprocessor, and then those of the postprocessor."""

    @classmethod
    def open(cls, given: Path) -> "Checkpoint":
        if (folder := find_checkpoint(given)) is None:
            raise InputError(f"{given} is not a LeRobot checkpoint; give OUTPUT/checkpoints/last.")
        for name in (name for name in (_CONFIG_FILE, *_PROCESSOR_FILES) if not (folder / name).is_file()):
            raise InputError(
                f"{folder} has no {name}; copy the whole checkpoint again. One from before LeRobot 0.4 "
                "needs `python -m lerobot.processor.migrate_policy_normalization` first."
            )
        path, train = folder / _CONFIG_FILE, folder / _TRAIN_CONFIG_FILE
        processors = [
            parse_record(_Processor, (folder / n).read_bytes(), folder / n) for n in _PROCESSOR_FILES
        ]
        checkpoint = cls(
            folder,
            parse_record(PolicyConfig, path.read_bytes(), path),
            parse_record(TrainConfig, train.read_bytes(), train) if train.is_file() else None,
            tuple(step for processor in processors for step in processor.steps),
        )
        for file in (file for file in checkpoint.files if not file.is_file()):
            raise InputError(f"{folder} has no {file.name}; copy the whole checkpoint again.")
        return checkpoint

    @property
    def is_adapter(self) -> bool:
        """Whether it holds only a PEFT adapter, such as LoRA, for another checkpoint."""
        return (self.folder / "adapter_config.json").is_file()

    @property
    def files(self) -> list[Path]:
        """All that decide its actions."""
        weights = [self.folder / ADAPTER_FILE] if self.is_adapter else weight_files(self.folder)
        names = (_CONFIG_FILE, *_PROCESSOR_FILES, *(each.state_file for each in self.steps))
        return [*weights, *(self.folder / name for name in names if name)]

    @property
    def action_width(self) -> int:
        return self.config.output_features[ACTION].shape[-1] if ACTION in self.config.output_features else 0

    @property
    def cameras(self) -> dict[str, tuple[int, ...]]:
        """The height and width of each image that it was trained with, by its key in the dataset.

        A policy that was fine-tuned keeps its base model's keys and sizes. The dataset's keys were renamed
        to those, and the ones that the dataset lacked have no statistics.
        """
        renamed = {new: old for step in self.steps for old, new in step.config.get("rename_map", {}).items()}
        features = self.config.input_features
        images = [key for key, each in features.items() if each.type == "VISUAL" and "empty_cam" not in key]
        trained = [key for key in images if key in renamed or f"{key}.mean" in self._stats] or images
        return {renamed.get(key, key): features[key].shape[-2:] for key in trained}

    def stat(self, feature: str, name: str) -> Floats | None:
        """One of the training data's statistics, such as the `mean` of `observation.state`."""
        return self._stats.get(f"{feature}.{name}")

    @cached_property
    def _stats(self) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for step in self.steps:
            if step.state_file and "normalizer" in step.registry_name:
                try:
                    stored = load_file(self.folder / step.state_file)
                except (SafetensorError, TypeError) as error:
                    raise InputError(
                        f"{self.folder / step.state_file} cannot be read ({error}); copy it again."
                    ) from None
                found = {key: np.ravel(value).astype(np.float64) for key, value in stored.items()} | found
        return found
