"""An export's frames as batches for a LeRobot policy. They are decoded once, and held in memory."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from robot_stack.policies.lerobot.checkpoint import ACTION, STATE


class LeRobotExamples:
    """Gives what `LeRobotDataset` would, which takes longer for a batch than a tiny policy's whole step.

    `meta` is LeRobot's metadata of an export with PNG images, and `config` is the policy's.
    """

    def __init__(self, meta: Any, config: Any) -> None:
        paths = (meta.root / meta.get_data_file_path(index) for index in range(meta.total_episodes))
        table = pa.concat_tables(map(pq.read_table, paths))
        self.frame_indices = table["frame_index"].to_numpy()
        episodes = table["episode_index"].to_numpy()
        self._first = torch.tensor(np.searchsorted(episodes, episodes, "left"))
        self._last = torch.tensor(np.searchsorted(episodes, episodes, "right") - 1)
        self._tasks = meta.tasks.index.to_numpy()[table["task_index"].to_numpy()]
        self._columns = {key: torch.tensor(table[key].to_pylist()) for key in (STATE, ACTION)}
        self._columns |= {key: _decoded(table[key].to_pylist()) for key in meta.camera_keys}
        offsets = dict.fromkeys(self._columns, config.observation_delta_indices)
        offsets[ACTION] = config.action_delta_indices
        self._offsets = {key: torch.tensor(each) for key, each in offsets.items()}

    def batch(self, rows: Tensor) -> dict[str, Any]:
        """A step beyond an episode's end repeats the nearest frame, and is marked as padding."""
        batch: dict[str, Any] = {"task": self._tasks[rows.numpy()].tolist()}
        for key, column in self._columns.items():
            wanted = rows[:, None] + self._offsets[key]
            within = wanted.clamp(self._first[rows, None], self._last[rows, None])
            values = column[within]
            batch[key] = values / 255 if values.dtype == torch.uint8 else values
            batch[f"{key}_is_pad"] = within != wanted
        return batch


def _decoded(images: Sequence[dict[str, bytes]]) -> Tensor:
    pixels = np.stack([np.asarray(PIL.Image.open(io.BytesIO(each["bytes"]))) for each in images])
    return torch.tensor(pixels).permute(0, 3, 1, 2).contiguous()
