"""Exports ALOHA's layout: one HDF5 file for each episode, in radians and metres."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from robot_stack.datasets.exporters.clip import ExportClip, Size
from robot_stack.datasets.exporters.folder import ExportPlan
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.pi0_transforms import NormStats

HAS_VIDEO = False


def plan(clips: Sequence[ExportClip], sidecar: Sidecar, stats: NormStats) -> ExportPlan:
    episodes = {
        f"episode_{index}.hdf5": partial(_write_episode, clip, sidecar.rate_hz, sidecar.slot_sizes)
        for index, clip in enumerate(clips)
    }
    return ExportPlan(episodes, {}, entry_file="episode_0.hdf5")


def _write_episode(clip: ExportClip, rate_hz: float, sizes: Mapping[str, Size], path: Path) -> None:
    """Every dataset is chunked, and there is no chunk cache, so each write reaches the disk at once.

    HDF5 would otherwise write as it closes a dataset, and it crashes if the disk is full at that moment.
    """
    speeds = np.diff(clip.states, axis=0, prepend=clip.states[:1]) * np.float32(rate_hz)
    series = {"action": clip.actions, "observations/qpos": clip.states, "observations/qvel": speeds}
    with h5py.File(path, "w", locking=False, rdcc_nbytes=0) as file:
        file.attrs.update(sim=False, compress=False, rate_hz=rate_hz, instruction=clip.instruction)
        for name, values in series.items():
            file.create_dataset(name, data=values, chunks=values.shape)
        for slot, size in sizes.items():
            name, shape = f"observations/images/{slot}", (len(clip), *size, 3)
            # The fastest gzip. LZF is faster still, but does not always give the same bytes.
            frames = file.create_dataset(name, shape, np.uint8, chunks=(1, *size, 3), compression=1)
            for row, image in enumerate(clip.images(slot, size)):
                frames[row] = image
