"""Turns small motions of the tool, from keys or sticks, into joint targets."""

import numpy as np
from scipy.spatial.transform import Rotation

from robot_stack.core.types import Floats, Joints
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.kinematics import UnreachableError
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.robot.safety.workspace import Workspace

TURN_RAD_PER_M = 6.0
"""A turn is as many radians as this times the metres of a shift by the same key or stick."""

_MAX_STEP_RAD = 0.2
"""More than this for one nudge means that the wrist is about to flip."""
_MAX_LEAD_RAD = 0.15
"""The target waits for the arm, so that the arm halts soon after the operator lets go."""


class Jog:
    """A nudge that the arm cannot follow is not taken, so there is nothing to wind back afterwards."""

    def __init__(self, arm: ArmSpec, start: Joints) -> None:
        self._arm, self._chain, self._workspace = arm, arm.kinematics, Workspace.of(arm)
        self.target: Joints = start.copy()
        self._pose = self._chain.tool_pose(start)

    def apply(self, operator: OperatorInput, setpoint: Joints) -> None:
        if operator.halt:
            self.target, self._pose = np.append(setpoint[:6], self.target[6]), self._chain.tool_pose(setpoint)
        self._nudge(operator.twist_m, setpoint)
        if operator.grip:
            opening_m = self._arm.max_opening_m
            self.target = np.append(self.target[:6], 0.0 if self.target[6] > opening_m / 4 else opening_m)

    def _nudge(self, twist_m: Floats, setpoint: Joints) -> None:
        """`twist_m` is a shift along, then a turn about, the base's x, y and z."""
        if not twist_m.any() or np.abs(self.target - setpoint)[:6].max() > _MAX_LEAD_RAD:
            return
        pose = self._pose.copy()
        pose[:3, 3] += twist_m[:3]
        pose[:3, :3] = Rotation.from_rotvec(twist_m[3:] * TURN_RAD_PER_M).as_matrix() @ pose[:3, :3]
        try:
            target = np.append(self._chain.solve_ik(pose, self.target)[:6], self.target[6])
        except UnreachableError:
            return
        allowed_m = max(self._workspace.depth_m(self.target), 0)
        if (
            np.abs(target - self.target).max() <= _MAX_STEP_RAD
            and self._workspace.depth_m(target) <= allowed_m
        ):
            self.target, self._pose = target, pose
