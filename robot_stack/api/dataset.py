"""A study's steps as a torch dataset. It holds no file open, so any number of workers can read it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from robot_stack.core.images import fit_square
from robot_stack.core.types import Image
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.steps import align, chunks_of, common_slots


class StepDataset(Dataset[dict[str, Any]]):
    def __init__(
        self, episodes: Sequence[EpisodeFile], rate_hz: float, horizon: int, image_size: int | None
    ) -> None:
        common_slots([each for each in episodes if each.info.camera])  # Otherwise no batch could be stacked.
        self._episodes, self._horizon, self._image_size = episodes, horizon, image_size
        self._aligned = [align(episode, rate_hz) for episode in episodes]
        self._starts = np.cumsum([0, *(len(each.states) for each in self._aligned)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        number = int(np.searchsorted(self._starts, index, side="right")) - 1
        episode, aligned, row = self._episodes[number], self._aligned[number], index - self._starts[number]
        (chunk,) = chunks_of(aligned.actions, self._horizon, np.array([row]))
        item = {
            "state": torch.from_numpy(aligned.states[row]).float(),
            "actions": torch.from_numpy(chunk).float(),
            "is_pad": torch.from_numpy(row + np.arange(self._horizon) >= len(aligned.actions)),
            "instruction": episode.info.instruction,
            "tags": dict(episode.info.tags),
            "episode": number,
        }
        if images := {slot: self._tensor(frame) for slot, frame in aligned.images_at(row).items()}:
            item |= {"image": next(iter(images.values())), "images": images}
        return item

    def _tensor(self, image: Image) -> torch.Tensor:
        fitted = fit_square(image, self._image_size) if self._image_size else image
        return torch.from_numpy(fitted).permute(2, 0, 1).float().div_(255)
