"""Checks that imported states and actions fit a PIPER, in radians and metres, before they can drive one."""

import re
from collections.abc import Iterator

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Joints
from robot_stack.datasets.importers.arms import ArmTrajectory
from robot_stack.datasets.importers.source_episode import Trajectory
from robot_stack.robot.joints import PIPER_JOINTS, TWO_PIPER_JOINTS
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.models import ArmModel

_SLACK_RAD = 0.1
"""How far past its limits a joint may be. A leader is pushed a little, and older firmware differs."""
_GRIPPER_M = (-0.005, 0.105)
"""The wider gripper opens 100 mm."""
_MAX_TRACKING_ERROR_RAD = 0.25
_MOST_STEP_RAD = 0.8
"""The largest jump between two actions. A hand moves less than this, even at 5 Hz."""
_FIX = "leave out --robot piper, and it can still be audited."


def checked_as_piper(arm: ArmTrajectory, gripper_scale: float, model: ArmModel) -> ArmTrajectory:
    widths = len(arm.states.columns), len(arm.actions.columns)
    if widths != (len(JOINT_NAMES), len(JOINT_NAMES)):
        raise InputError(
            f"it has {widths[0]} states and {widths[1]} actions a step, and a PIPER has 7; {_FIX}"
        )
    _check_names(arm.states.columns, arm.actions.columns)
    scale = [gripper_scale if column in PIPER_JOINTS.grippers else 1 for column in range(len(PIPER_JOINTS))]
    states, actions = (each.values * scale for each in (arm.states, arm.actions))
    for values in (states, actions):
        _check_joints(values, model)
        _check_gripper(values, gripper_scale)
    gaps = np.median(np.abs(actions - states)[:, PIPER_JOINTS.arm], axis=0)
    if gaps.max() > _MAX_TRACKING_ERROR_RAD:
        raise InputError(
            f"the actions of {JOINT_NAMES[gaps.argmax()]} are typically {gaps.max():.2f} rad from its "
            f"states, so they are not joint targets; {_FIX}"
        )
    _check_steps(actions)
    return ArmTrajectory(Trajectory(states, JOINT_NAMES), Trajectory(actions, JOINT_NAMES))


def checked_as_two_pipers(
    left: ArmTrajectory, right: ArmTrajectory, gripper_scale: float, model: ArmModel
) -> ArmTrajectory:
    """Both arms side by side, with the left one first."""
    arms = [checked_as_piper(arm, gripper_scale, model) for arm in (left, right)]
    states, actions = np.concatenate([(arm.states.values, arm.actions.values) for arm in arms], axis=-1)
    return ArmTrajectory(
        Trajectory(states, TWO_PIPER_JOINTS.names), Trajectory(actions, TWO_PIPER_JOINTS.names)
    )


def limit_cautions(actions: Joints, model: ArmModel) -> Iterator[str]:
    """Names each joint that an arm can turn as far as these actions do, but that the guard would not let."""
    actions = actions.reshape(-1, len(JOINT_NAMES))  # Two arms side by side become one after the other.
    beyond = np.abs(actions - actions.clip(model.lower, model.upper))[:, PIPER_JOINTS.arm].max(axis=0)
    for joint in np.flatnonzero(beyond > _SLACK_RAD):
        yield (
            f"Caution: in some episodes {JOINT_NAMES[joint]} passes its limits of {model.lower[joint]:.3g} "
            f"to {model.upper[joint]:.3g} rad. The guard holds replays and policies to the rig's limits; to "
            "allow this motion, widen lower_rad and upper_rad in the rig file."
        )


def _check_names(states: tuple[str, ...], actions: tuple[str, ...]) -> None:
    """Refuses names that suggest another column order, since columns are used by position."""
    for names in (states, actions):
        words = [re.findall(r"[a-z]+|\d+", name.lower()) for name in names[: len(PIPER_JOINTS.arm)]]
        numbers = [[int(word) for word in each if word.isdecimal()] for each in words]
        if (
            (all(numbers) and numbers != sorted(numbers))
            or any(word in ("x", "y", "z") or word.startswith("grip") for each in words for word in each)
            or (sorted(states) == sorted(actions) and states != actions)
        ):
            raise InputError(
                f"its columns are {', '.join(names):.200}, and a PIPER's are joints 1 to 6 and then the "
                f"gripper, in states and actions alike; {_FIX}"
            )


def _check_steps(actions: Joints) -> None:
    steps = np.abs(np.diff(actions[:, PIPER_JOINTS.arm], axis=0))
    if steps.max(initial=0) > _MOST_STEP_RAD:
        row, joint = np.unravel_index(steps.argmax(), steps.shape)
        raise InputError(
            f"the action of {JOINT_NAMES[joint]} jumps by {steps.max():.2f} rad in row {row + 1}, as when a "
            "leader drops out; fix that row, or leave the episode out."
        )


def _check_joints(values: Joints, model: ArmModel) -> None:
    lower, upper = model.travel
    beyond = np.abs(values - values.clip(lower, upper))[:, PIPER_JOINTS.arm]
    if beyond.max() > _SLACK_RAD:
        row, joint = np.unravel_index(beyond.argmax(), beyond.shape)
        raise InputError(
            f"{JOINT_NAMES[joint]} is {values[row, joint]:.3g} in row {row}, and a {model.label}'s goes from "
            f"{lower[joint]:.3g} to {upper[joint]:.3g} rad. For another model or other limits, give its "
            f"--robot or your --rig; or else {_FIX}"
        )


def _check_gripper(values: Joints, scale: float) -> None:
    low, high = values[:, PIPER_JOINTS.grippers].min(), values[:, PIPER_JOINTS.grippers].max()
    if low < _GRIPPER_M[0] or high > _GRIPPER_M[1]:
        raise InputError(
            f"its gripper goes from {low:.3g} to {high:.3g} m at a scale of {scale:g}, and a PIPER's from "
            "0 to 0.07 or 0.1 m; give --gripper-scale, such as 0.07 if 1 means open by 70 mm."
        )
