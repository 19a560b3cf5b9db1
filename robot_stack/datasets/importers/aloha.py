"""Imports ALOHA's layout, one HDF5 file for each episode, and the layouts derived from it."""

from functools import partial
from pathlib import Path

import h5py

from robot_stack.datasets.importers import hdf5, hdf5_cameras
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.keys import Candidate, Keys
from robot_stack.robot.joints import TWO_PIPER_JOINTS

SUFFIXES = hdf5.SUFFIXES

RAW = source.SourceFormat("aloha", "ALOHA", 50, may_be_bgr=True)
PADDED = source.SourceFormat("aloha-jpeg", "JPEG-padded ALOHA", 50, may_be_bgr=True)
COBOT_MAGIC = source.SourceFormat("cobot-magic", "Cobot Magic", 30, may_be_bgr=True)
PIPER_AIO = source.SourceFormat("piper-aio", "piper-aio", 30, may_be_bgr=True)

_IMAGES, _DEPTHS = "observations/images", "observations/images_depth"


def matches(path: Path) -> bool:
    return hdf5.contains(path, "observations/qpos")


def candidates(path: Path) -> list[Candidate]:
    with hdf5.opened(path) as file:
        return hdf5_cameras.candidates(file)


def episodes(location: source.Location, keys: Keys) -> list[source.ListResult]:
    return [source.ListedEpisode(location, partial(_episode, keys))]


def _episode(keys: Keys, location: source.Location) -> source.SourceEpisode:
    with hdf5.opened(location.path) as file:
        states, actions = (
            hdf5.named(file, what, given) if given else hdf5.trajectory(file, usual, TWO_PIPER_JOINTS.names)
            for what, given, usual in (
                ("state", keys.state, "observations/qpos"),
                ("action", keys.action, "action"),
            )
        )
        cameras = hdf5_cameras.Cameras(location.path, file, len(actions.values))
        usual = {name: f"{_IMAGES}/{name}" for name in hdf5.members(file, _IMAGES)}
        for name, key in (hdf5_cameras.names_for(keys.image) or usual).items():
            cameras.add(name, key, f"{_DEPTHS}/{name}")
        return source.SourceEpisode(
            location=location,
            layout=_layout(file, padded=any(each.coded_as_bgr for each in cameras.by_name.values())),
            states=states,
            actions=actions,
            cameras=cameras.by_name,
            control_mode="unknown" if keys.action else "joint_position",
            # Only the attribute is hashed, as in the fingerprints that studies already hold.
            fingerprint=cameras.fingerprint(states, actions, hdf5.text(file, "instruction")),
            rate_hz=float(file.attrs["rate_hz"]) if "rate_hz" in file.attrs else None,
            instruction=hdf5.instruction(file),
            notes=tuple(cameras.notes()),
        )


def _layout(file: h5py.File, *, padded: bool) -> source.SourceFormat:
    if "collect" in file and "observations/eef_pose" in file:
        return PIPER_AIO
    if padded:
        return PADDED
    return COBOT_MAGIC if "base_action" in file or _DEPTHS in file else RAW
