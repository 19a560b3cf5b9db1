"""Imports ALOHA's layout, one HDF5 file for each episode, and the layouts derived from it."""

from pathlib import Path

import h5py

from robot_stack.datasets.importers import hdf5
from robot_stack.datasets.importers import source_episode as source
from robot_stack.robot.joints import TWO_PIPER_JOINTS

SUFFIXES = hdf5.SUFFIXES

RAW = source.SourceFormat("aloha", "ALOHA", 50, may_be_bgr=True)
PADDED = source.SourceFormat("aloha-jpeg", "JPEG-padded ALOHA", 50, may_be_bgr=True)
COBOT_MAGIC = source.SourceFormat("cobot-magic", "Cobot Magic", 30, may_be_bgr=True)
PIPER_AIO = source.SourceFormat("piper-aio", "piper-aio", 30, may_be_bgr=True)

_COLUMNS = TWO_PIPER_JOINTS.names
_DEPTH_NOTE = "Depth is kept as it is stored: nothing says that it is in millimetres, or aligned with colour."


def matches(path: Path) -> bool:
    return hdf5.contains(path, "observations/qpos")


def read(location: source.Location) -> list[source.ReadResult]:
    with hdf5.opened(location.path) as file:
        return [_episode(file, location)]


def _episode(file: h5py.File, location: source.Location) -> source.SourceEpisode:
    states, actions = (hdf5.trajectory(file, name, _COLUMNS) for name in ("observations/qpos", "action"))
    images = hdf5.datasets(file, "observations/images")
    depths = hdf5.datasets(file, "observations/images_depth")
    cameras = {
        name: hdf5.camera(location.path, each, len(actions.values), depths.get(name))
        for name, each in images.items()
    }
    instruction = hdf5.text(file, "instruction")
    return source.SourceEpisode(
        location=location,
        layout=_layout(file, padded=any(each.ndim == 2 for each in images.values())),
        states=states,
        actions=actions,
        cameras=cameras,
        control_mode="joint_position",
        fingerprint=hdf5.fingerprint(states, actions, instruction, images),
        rate_hz=float(file.attrs["rate_hz"]) if "rate_hz" in file.attrs else None,
        instruction=instruction,
        notes=(_DEPTH_NOTE,) if depths else (),
    )


def _layout(file: h5py.File, *, padded: bool) -> source.SourceFormat:
    if "collect" in file and "observations/eef_pose" in file:
        return PIPER_AIO
    if padded:
        return PADDED
    return COBOT_MAGIC if "base_action" in file or "observations/images_depth" in file else RAW
