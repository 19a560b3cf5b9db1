"""Splits a two-arm recording into its left and right arms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

import numpy as np

from robot_stack.datasets.importers.options import Side
from robot_stack.datasets.importers.source_episode import SourceEpisode, Trajectory
from robot_stack.robot.joints import PIPER_JOINTS, JointLayout

SIDES: tuple[Side, ...] = get_args(Side)

_STILL_RAD = 0.1


@dataclass(frozen=True)
class ArmTrajectory:
    states: Trajectory
    actions: Trajectory

    @property
    def moves(self) -> bool:
        """Whether a joint moves. Grippers are left out, since their numbers have no known unit."""
        layout = JointLayout(self.states.columns)
        # Where no name says which column is the gripper, recorders put it last.
        joints = self.states.values[:, layout.arm if layout.grippers else layout.arm[:-1]]
        return bool(np.any(np.ptp(joints, axis=0) > _STILL_RAD))


def split_arms(recording: SourceEpisode) -> dict[Side, ArmTrajectory]:
    """The left and right arms, or an empty dict if the recording has only one."""
    states, actions = _split(recording.states), _split(recording.actions)
    return {side: ArmTrajectory(states[side], actions[side]) for side in SIDES} if states and actions else {}


def moving_sides(recordings: Iterable[SourceEpisode]) -> set[Side]:
    return {side for recording in recordings for side, arm in split_arms(recording).items() if arm.moves}


def _split(signal: Trajectory) -> dict[Side, Trajectory]:
    """Splits by `left` and `right` in the columns' names, or else in half if two PIPERs would fit."""
    left, right = ([n for n, name in enumerate(signal.columns) if side in name.lower()] for side in SIDES)
    if not (len(left) == len(right) > 2):  # Fewer are the fingers of one gripper, or wheels.
        width = len(PIPER_JOINTS)
        if len(signal.columns) != 2 * width:
            return {}
        left, right = list(range(width)), list(range(width, 2 * width))
    return {"left": signal.only(left), "right": signal.only(right)}
