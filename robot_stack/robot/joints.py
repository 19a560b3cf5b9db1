"""Which column of a state or an action is which joint."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robot_stack.core.types import Floats, Joints
from robot_stack.robot.kinematics import JOINT_NAMES


@dataclass(frozen=True)
class JointLayout:
    """The names of the columns, as a rig or an episode gives them.

    A column with `gripper` in its name is a width in metres. Any other is a joint angle in radians.
    """

    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def grippers(self) -> list[int]:
        """The grippers' columns."""
        return [index for index, name in enumerate(self.names) if "gripper" in name]

    @cached_property
    def arm(self) -> list[int]:
        """The columns of the joint angles."""
        return [index for index in range(len(self)) if index not in self.grippers]

    def interpolate(self, at: float, times: Floats, rows: Joints, gripper_row: int) -> Joints:
        """The pose at the time `at`. Angles change linearly between rows, and grippers take `gripper_row`."""
        pose: Joints = np.array(rows[gripper_row], dtype=np.float64)
        pose[self.arm] = [np.interp(at, times, rows[:, column]) for column in self.arm]
        return pose


PIPER_JOINTS = JointLayout(JOINT_NAMES)
TWO_PIPER_JOINTS = JointLayout(tuple(f"{side}_{name}" for side in ("left", "right") for name in JOINT_NAMES))
