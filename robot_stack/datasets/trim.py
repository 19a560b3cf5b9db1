"""Cuts the waiting off both ends of a demo, as a policy that learns it never starts."""

import math

import numpy as np

from robot_stack.core.types import Joints

MARGIN_S = 0.3
_STILL = (0.005,) * 6 + (0.0005,)
"""How far a joint (rad) or the gripper (m) may stray from where an end has it, and still be idle."""


def active_steps(states: Joints, actions: Joints, rate_hz: float) -> range:
    """From just before the first motion, commanded or measured, to just after the last."""
    steps = np.stack([states, actions], axis=1)
    head, tail = _idle_steps(steps), _idle_steps(steps[::-1])
    if head + tail > len(steps):  # Nothing clearly moves, so there is no telling what to keep.
        return range(len(steps))
    margin = math.ceil(MARGIN_S * rate_hz)
    return range(max(0, head - margin), len(steps) - max(0, tail - margin))


def _idle_steps(steps: Joints) -> int:
    # Against the first step, not the previous one, so that a slow motion counts too.
    moved = np.flatnonzero((np.abs(steps - steps[0]) > _STILL).any(axis=(1, 2)))
    return int(moved[0]) if len(moved) else len(steps)
