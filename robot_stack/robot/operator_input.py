"""What the operator's hands and feet can say, whichever device they use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from robot_stack.core.types import Floats

Key = Literal[
    "go",
    "start",
    "keep",
    "redo",
    "success",
    "failure",
    "stop",
    "home",
    "park",
    "accept_view",
    "help",
    "by_hand",
    "by_script",
    "take_over",
    "hand_back",
    "switch",
    "end_run",
]
"""`go` is `start` or `keep`, and `switch` is `take_over` or `hand_back`, whichever is due."""


@dataclass(frozen=True)
class OperatorInput:
    keys: Sequence[Key] = ()
    twist_m: Floats = field(default_factory=lambda: np.zeros(6))
    """A nudge of the tool, as `Jog` takes it."""
    grip: bool = False
    """Opens a closed gripper, and closes an open one."""
    halt: bool = False
    """Whatever nudged the tool is gone, so what is left of its motion is dropped."""


class InputDevice(Protocol):
    def read(self, now_ns: int) -> OperatorInput:
        """What has happened since the last call. It never waits."""


def combined(inputs: Sequence[OperatorInput]) -> OperatorInput:
    return OperatorInput(
        [key for each in inputs for key in each.keys],
        sum((each.twist_m for each in inputs), np.zeros(6)),
        any(each.grip for each in inputs),
        any(each.halt for each in inputs),
    )
