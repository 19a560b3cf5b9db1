"""Trims the idle steps at both ends of a demo, because a policy that imitates them never starts."""

import math

import numpy as np

from robot_stack.core.types import Joints
from robot_stack.robot.joints import PIPER_JOINTS, JointLayout

MARGIN_S = 0.3
_IDLE_RAD, _IDLE_M = 0.005, 0.0005
"""How far a joint or a gripper may be from its first or last position, and still count as idle."""


def active_steps(
    states: Joints, actions: Joints, rate_hz: float, joints: JointLayout = PIPER_JOINTS
) -> range:
    """The steps from just before the first commanded or measured motion to just after the last."""
    steps = np.stack([states, actions], axis=1)
    tolerances = [_IDLE_M if column in joints.grippers else _IDLE_RAD for column in range(len(joints))]
    head, tail = _idle_steps(steps, tolerances), _idle_steps(steps[::-1], tolerances)
    if head + tail > len(steps):  # Nothing clearly moves, so keep everything.
        return range(len(steps))
    margin = math.ceil(MARGIN_S * rate_hz)
    return range(max(0, head - margin), len(steps) - max(0, tail - margin))


def _idle_steps(steps: Joints, tolerances: list[float]) -> int:
    # Against the first step, not the previous one, so that a slow motion counts too.
    moved = np.flatnonzero((np.abs(steps - steps[0]) > tolerances).any(axis=(1, 2)))
    return int(moved[0]) if len(moved) else len(steps)
