"""When a gripper closes, from its widths alone."""

import numpy as np
from numpy.typing import NDArray

from robot_stack.core.types import Floats

CLOSING_M = 0.01
"""The gripper is closing once it is this much narrower than it has been."""


def is_closed(widths_m: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.maximum.accumulate(widths_m) - widths_m > CLOSING_M)


def grasp_row(widths_m: Floats) -> int | None:
    """Where it first closes."""
    closed = is_closed(widths_m)
    return int(closed.argmax()) if closed.any() else None
