"""Imports HDF5 of any other layout, from the keys that the user names."""

from functools import partial
from pathlib import Path

import h5py

from robot_stack.core.errors import InputError
from robot_stack.datasets import episode
from robot_stack.datasets.importers import hdf5, hdf5_cameras
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.keys import Candidate, Keys, ask_for, keys_of

SUFFIXES = hdf5.SUFFIXES

OTHER = source.SourceFormat("hdf5", "HDF5 recordings", 30, may_be_bgr=True)


def matches(path: Path) -> bool:
    return bool(h5py.is_hdf5(path))


def candidates(path: Path) -> list[Candidate]:
    with hdf5.opened(path) as file:
        return hdf5_cameras.candidates(file[next(iter(_numbered_groups(file)), "/")])


def episodes(location: source.Location, keys: Keys) -> list[source.ListResult]:
    with hdf5.opened(location.path) as file:
        if hdf5.text(file, "format") == episode.FORMAT:
            raise InputError("it is a robot-stack episode; give its study to `robot-stack episodes merge`.")
        if not (keys.state and keys.action):
            what = (
                "from AgileX's data_tools"
                if "arm/jointStatePosition" in file
                else "HDF5 with an unknown layout"
            )
            raise InputError(
                f"it is {what}; {ask_for('--state-key and --action-key', candidates(location.path))}"
            )
        groups = [] if keys.action[0] in file else _numbered_groups(file)
    places = {group: location.inside(group.rpartition("/")[2]) for group in groups} or {"/": location}
    return [source.ListedEpisode(place, partial(_episode, group, keys)) for group, place in places.items()]


def _numbered_groups(file: h5py.File) -> list[str]:
    """The episodes of a file that has several, such as `traj_0` or `data/episode_0`."""
    groups = [name for name in file if isinstance(file.get(name), h5py.Group)]
    inner = [f"{groups[0]}/{name}" for name in file[groups[0]]] if len(groups) == 1 else []
    for names in (groups, inner):
        numbered = [name for name in names if name[-1].isdecimal() and isinstance(file.get(name), h5py.Group)]
        if numbered and len(numbered) == len(names):
            return source.in_numeric_order(numbered)
    return []


def _episode(name: str, keys: Keys, location: source.Location) -> source.SourceEpisode:
    with hdf5.opened(location.path) as file:
        group = file[name]
        offered = hdf5_cameras.candidates(group)
        states, actions = hdf5.named(group, "state", keys.state), hdf5.named(group, "action", keys.action)
        steps = len(actions.values)
        has_final = len(states.values) == steps + 1  # As in Gymnasium, whose last observation has no action.
        cameras = hdf5_cameras.Cameras(location.path, group, steps, spare_rows=int(has_final))
        for camera, key in hdf5_cameras.names_for(keys.image or keys_of("images", offered)).items():
            cameras.add(camera, key)
        notes = tuple(cameras.notes())
        instruction = hdf5.instruction(group) or hdf5.instruction(file)
    return source.SourceEpisode(
        location=location,
        layout=OTHER,
        states=states.first(steps) if has_final else states,
        actions=actions,
        cameras=cameras.by_name,
        control_mode="unknown",
        fingerprint=cameras.fingerprint(states, actions, instruction),
        instruction=instruction,
        notes=notes,
        repairs=("the last observation has no action, so it is left out",) if has_final else (),
    )
