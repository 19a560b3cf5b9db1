"""Imports the raw episodes of the RoboTwin 2 simulator, one HDF5 file for each."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np

from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.importers import hdf5, hdf5_cameras
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.aloha import candidates as candidates
from robot_stack.datasets.importers.keys import Keys

SUFFIXES = hdf5.SUFFIXES

ROBOTWIN = source.SourceFormat("robotwin", "RoboTwin", 250 / 15)  # It saves every 15th step, at 250 Hz.

_PARTS = ("left_arm", "left_gripper", "right_arm", "right_gripper")
_ACTION_NOTE = "RoboTwin stores one pose a step, so each step's action is the pose of the next step."


class _Instructions(Record):
    seen: tuple[str, ...] = ()


def matches(path: Path) -> bool:
    return hdf5.contains(path, "joint_action/left_arm")


def episodes(location: source.Location, keys: Keys) -> list[source.ListResult]:
    return [source.ListedEpisode(location, partial(_episode, keys))]


def _episode(keys: Keys, location: source.Location) -> source.SourceEpisode:
    with hdf5.opened(location.path) as file:
        poses = source.Trajectory.joined(
            "state", [hdf5.trajectory(file, f"joint_action/{each}") for each in _PARTS]
        )
        following = source.Trajectory(np.vstack([poses.values[1:], poses.values[-1:]]), poses.columns)
        states = hdf5.named(file, "state", keys.state) if keys.state else poses
        actions = hdf5.named(file, "action", keys.action) if keys.action else following
        cameras = hdf5_cameras.Cameras(location.path, file, len(actions.values))
        for name, key in hdf5_cameras.names_for(keys.image or _usual_images(file)).items():
            cameras.add(name, key, f"observation/{name}/depth")
        notes = cameras.notes() + ([] if keys.action else [_ACTION_NOTE])
    return source.SourceEpisode(
        location=location,
        layout=ROBOTWIN,
        states=states,
        actions=actions,
        cameras=cameras.by_name,
        control_mode="unknown" if keys.action else "joint_position",
        fingerprint=cameras.fingerprint(states, actions, ""),
        instruction=_instruction(location.path),
        notes=tuple(notes),
    )


def _usual_images(file: h5py.File) -> list[str]:
    keys = (f"observation/{name}/rgb" for name in hdf5.members(file, "observation"))
    return [key for key in keys if key in file]


def _instruction(episode: Path) -> str:
    """The first phrasing in `instructions/episode0.json`, which is beside the folder of `episode0.hdf5`."""
    path = episode.absolute().parent.parent / "instructions" / f"{episode.stem}.json"
    phrasings = parse_record(_Instructions, path.read_bytes(), path).seen if path.is_file() else ()
    return next(iter(phrasings), "").strip()
