"""Takes one arm out of a recording of two."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

import numpy as np

from robot_stack.datasets.importers.options import Side
from robot_stack.datasets.importers.source_episode import Signal, SourceEpisode
from robot_stack.robot.joints import PIPER_JOINTS, JointLayout

SIDES: tuple[Side, ...] = get_args(Side)

_STILL_RAD = 0.1


@dataclass(frozen=True)
class ArmSide:
    states: Signal
    actions: Signal

    @property
    def moves(self) -> bool:
        """Whether a joint moves. Grippers are left out, since their numbers have no known unit."""
        layout = JointLayout(self.states.columns)
        # Where no name says which column is the gripper, recorders put it last.
        joints = self.states.values[:, layout.arm if layout.grippers else layout.arm[:-1]]
        return bool(np.any(np.ptp(joints, axis=0) > _STILL_RAD))


def both(recording: SourceEpisode) -> dict[Side, ArmSide]:
    """Empty unless the recording has two arms."""
    states, actions = _split(recording.states), _split(recording.actions)
    return {side: ArmSide(states[side], actions[side]) for side in SIDES} if states and actions else {}


def moving(recordings: Iterable[SourceEpisode]) -> set[Side]:
    return {side for recording in recordings for side, arm in both(recording).items() if arm.moves}


def _split(signal: Signal) -> dict[Side, Signal]:
    """Splits by `left` and `right` in the columns' names, or else in half if two PIPERs would fit."""
    left, right = ([n for n, name in enumerate(signal.columns) if side in name.lower()] for side in SIDES)
    if not (len(left) == len(right) > 2):  # Fewer are the fingers of one gripper, or wheels.
        width = len(PIPER_JOINTS)
        if len(signal.columns) != 2 * width:
            return {}
        left, right = list(range(width)), list(range(width, 2 * width))
    return {"left": signal.only(left), "right": signal.only(right)}
