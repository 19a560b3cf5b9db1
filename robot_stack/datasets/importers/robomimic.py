"""Imports robomimic's layout, with many episodes in one HDF5 file, and LIBERO's variant of it."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np
from pydantic import AliasPath, Field

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.importers import hdf5
from robot_stack.datasets.importers import source_episode as source

SUFFIXES = hdf5.SUFFIXES

ROBOMIMIC = source.SourceFormat("robomimic", "robomimic", 20)
LIBERO = source.SourceFormat("libero", "LIBERO", 20)

_STATE_KEYS = (
    ("joint_states", "gripper_states"),
    ("robot0_joint_pos", "robot0_gripper_qpos", "robot1_joint_pos", "robot1_gripper_qpos"),
    ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos"),
)
"""The state is made of the first group whose first key is in the file."""


class _Environment(Record):
    rate_hz: float | None = Field(None, validation_alias=AliasPath("env_kwargs", "control_freq"))
    robots: list[str] | str = Field("", validation_alias=AliasPath("env_kwargs", "robots"))


class _Problem(Record):
    language_instruction: str = ""


def matches(path: Path) -> bool:
    if not hdf5.contains(path, "data"):
        return False
    with hdf5.opened(path) as file:
        return isinstance(file["data"], h5py.Group) and any(name.startswith("demo_") for name in file["data"])


def read(location: source.Location) -> list[source.ReadResult]:
    with hdf5.opened(location.path) as file:
        data = file["data"]
        names = source.in_numeric_order(name for name in data if name.startswith("demo_"))
        if not any(f"{name}/obs" in data for name in names):
            raise InputError(
                "it holds raw robosuite states, with no observations (`obs`); make those with robomimic's "
                "convert_robosuite.py and dataset_states_to_obs.py, and import the result."
            )
        demos = {name: location.inside(name) for name in names}
        return [source.try_read(inner, partial(_demo, data, name, inner)) for name, inner in demos.items()]


@hdf5.reading()
def _demo(data: h5py.Group, name: str, location: source.Location) -> source.SourceEpisode:
    environment = parse_record(_Environment, hdf5.text(data, "env_args") or "{}", "env_args")
    problem = parse_record(_Problem, hdf5.text(data, "problem_info") or "{}", "problem_info")
    layout = LIBERO if "problem_info" in data.attrs or f"{name}/obs/agentview_rgb" in data else ROBOMIMIC
    flip = layout is LIBERO and hdf5.text(data, "macros_image_convention") != "opencv"
    demo = data[name]
    states, actions = _states(demo), hdf5.trajectory(demo, "actions")
    images = {key: each for key, each in hdf5.datasets(demo, "obs").items() if each.shape[3:] == (3,)}
    cameras = {
        key: hdf5.camera(location.path, each, len(actions.values), flip=flip) for key, each in images.items()
    }
    instruction, robots = problem.language_instruction.strip('" '), environment.robots
    return source.SourceEpisode(
        location=location,
        layout=layout,
        states=states,
        actions=actions,
        cameras=cameras,
        control_mode="robosuite_controller",
        fingerprint=hdf5.fingerprint(states, actions, instruction, images),
        rate_hz=environment.rate_hz,
        instruction=instruction,
        robot=robots if isinstance(robots, str) else "+".join(robots),
        notes=("LIBERO stores its images upside down, so they are turned upright.",) if flip else (),
    )


def _states(demo: h5py.Group) -> source.Trajectory:
    for keys in _STATE_KEYS:
        if f"obs/{keys[0]}" in demo:
            parts = [hdf5.trajectory(demo, f"obs/{key}") for key in keys if f"obs/{key}" in demo]
            if len({len(part.values) for part in parts}) > 1:
                raise InputError("its observations differ in length; restore it from a copy.")
            columns = [column for part in parts for column in part.columns]
            return source.Trajectory.of("state", np.hstack([part.values for part in parts]), columns)
    wanted = ", ".join(keys[0] for keys in _STATE_KEYS)
    raise InputError(f"its `obs` has none of {wanted}; extract it again with the robot's own state.")
