"""Imports robomimic's layout, with many episodes in one HDF5 file, and LIBERO's and Isaac Lab's."""

from functools import partial
from pathlib import Path

import h5py
from pydantic import AliasPath, Field

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.importers import hdf5, hdf5_cameras
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.keys import Candidate, Keys, ask_for

SUFFIXES = hdf5.SUFFIXES

ROBOMIMIC = source.SourceFormat("robomimic", "robomimic", 20)
LIBERO = source.SourceFormat("libero", "LIBERO", 20)
ISAAC_LAB = source.SourceFormat("isaac-lab", "Isaac Lab", 20)

_ISAAC_LAB_KEYS = ("obs/joint_pos", "obs/robot_joint_pos", "states/articulation/robot/joint_position")
_STATE_KEYS = (
    ("obs/joint_states", "obs/gripper_states"),
    ("obs/robot0_joint_pos", "obs/robot0_gripper_qpos", "obs/robot1_joint_pos", "obs/robot1_gripper_qpos"),
    ("obs/robot0_eef_pos", "obs/robot0_eef_quat", "obs/robot0_gripper_qpos"),
    *((key,) for key in _ISAAC_LAB_KEYS),
)
"""The state is made of the first group whose first key is in the file."""


class _Environment(Record):
    rate_hz: float | None = Field(None, validation_alias=AliasPath("env_kwargs", "control_freq"))
    robots: list[str] | str = Field("", validation_alias=AliasPath("env_kwargs", "robots"))
    physics_step_s: float = Field(0, validation_alias=AliasPath("sim_args", "dt"))
    decimation: int = Field(1, validation_alias=AliasPath("sim_args", "decimation"))

    @property
    def stated_rate_hz(self) -> float | None:
        period_s = self.physics_step_s * self.decimation
        return 1 / period_s if period_s else self.rate_hz


class _Problem(Record):
    language_instruction: str = ""


def matches(path: Path) -> bool:
    if not hdf5.contains(path, "data"):
        return False
    with hdf5.opened(path) as file:
        return isinstance(file["data"], h5py.Group) and any(name.startswith("demo_") for name in file["data"])


def candidates(path: Path) -> list[Candidate]:
    with hdf5.opened(path) as file:
        return hdf5_cameras.candidates(file["data"][_demo_names(file)[0]])


def episodes(location: source.Location, keys: Keys) -> list[source.ListResult]:
    with hdf5.opened(location.path) as file:
        names, observations = _demo_names(file), ("obs", *_ISAAC_LAB_KEYS)
        if not (keys.state or any(f"data/{name}/{key}" in file for name in names for key in observations)):
            raise InputError(
                "it holds raw robosuite states, with no observations (`obs`); make those with robomimic's "
                "convert_robosuite.py and dataset_states_to_obs.py, and import the result."
            )
    return [source.ListedEpisode(location.inside(name), partial(_demo, name, keys)) for name in names]


def _demo_names(file: h5py.File) -> list[str]:
    return source.in_numeric_order(name for name in file["data"] if name.startswith("demo_"))


def _demo(name: str, keys: Keys, location: source.Location) -> source.SourceEpisode:
    with hdf5.opened(location.path) as file:
        data, demo = file["data"], file["data"][name]
        environment = parse_record(_Environment, hdf5.text(data, "env_args") or "{}", "env_args")
        problem = parse_record(_Problem, hdf5.text(data, "problem_info") or "{}", "problem_info")
        layout = _layout(data, demo)
        flip = layout is LIBERO and hdf5.text(data, "macros_image_convention") != "opencv"
        states = hdf5.named(demo, "state", keys.state) if keys.state else _states(demo)
        actions = hdf5.named(demo, "action", keys.action) if keys.action else hdf5.trajectory(demo, "actions")
        cameras = hdf5_cameras.Cameras(location.path, demo, len(actions.values))
        for camera, key in (hdf5_cameras.names_for(keys.image) or _usual_images(demo)).items():
            cameras.add(camera, key, flip=flip)
        notes = cameras.notes() + ["LIBERO stores its images upside down, so they are turned upright."] * flip
        stated = problem.language_instruction.strip('" ')
        instruction = stated or hdf5.instruction(demo)
    controller = "isaac_lab_controller" if layout is ISAAC_LAB else "robosuite_controller"
    robots = environment.robots
    return source.SourceEpisode(
        location=location,
        layout=layout,
        states=states,
        actions=actions,
        cameras=cameras.by_name,
        control_mode=controller if keys.action in ((), ("actions",)) else "unknown",
        fingerprint=cameras.fingerprint(states, actions, stated),
        rate_hz=environment.stated_rate_hz,
        instruction=instruction,
        robot=robots if isinstance(robots, str) else "+".join(robots),
        notes=tuple(notes),
    )


def _layout(data: h5py.Group, demo: h5py.Group) -> source.SourceFormat:
    if "problem_info" in data.attrs or "obs/agentview_rgb" in demo:
        return LIBERO
    return ISAAC_LAB if any(key in demo for key in _ISAAC_LAB_KEYS) else ROBOMIMIC


def _usual_images(demo: h5py.Group) -> dict[str, str]:
    """The cameras in `obs`. Images of floats count too, so that they are refused and not passed over."""
    nodes = {name: demo["obs"].get(name) for name in hdf5.members(demo, "obs")}
    return {
        name: f"obs/{name}"
        for name, node in nodes.items()
        if isinstance(node, h5py.Dataset) and node.shape
        if node.shape[3:] == (3,) or hdf5_cameras.is_camera(node)
    }


def _states(demo: h5py.Group) -> source.Trajectory:
    for keys in _STATE_KEYS:
        if keys[0] in demo:
            return source.Trajectory.joined(
                "state", [hdf5.trajectory(demo, key) for key in keys if key in demo]
            )
    raise InputError(f"its state has no usual name; {ask_for('--state-key', hdf5_cameras.candidates(demo))}")
