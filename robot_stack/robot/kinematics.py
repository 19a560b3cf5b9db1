"""Forward and inverse kinematics, from a modified Denavit-Hartenberg table. `models.py` has the tables."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Floats, Joints

JOINT_NAMES = ("joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "gripper")
GRIPPER_OPEN_M = 0.07

SixAngles = tuple[float, float, float, float, float, float]

TOOL_OFFSET_M = 0.125
"""From the flange to the tool point, between the finger pads. The fingers slide along the tool's y axis."""


@dataclass(frozen=True)
class DhLink:
    a_m: float
    alpha_deg: float
    d_m: float
    theta_deg: float

    def transform(self, angle_rad: float) -> Floats:
        """This link's frame in that of the link before it, as a 4x4 matrix."""
        alpha, theta = math.radians(self.alpha_deg), math.radians(self.theta_deg) + angle_rad
        cos_a, sin_a, cos_t, sin_t = math.cos(alpha), math.sin(alpha), math.cos(theta), math.sin(theta)
        return np.array(
            [
                [cos_t, -sin_t, 0.0, self.a_m],
                [sin_t * cos_a, cos_t * cos_a, -sin_a, -sin_a * self.d_m],
                [sin_t * sin_a, cos_t * sin_a, cos_a, cos_a * self.d_m],
                [0.0, 0.0, 0.0, 1.0],
            ]
        )


_DAMPING = 1e-4
_TURN_WEIGHT_M = 0.1
"""In inverse kinematics, one radian of error weighs as much as this distance."""
_SOLVED_M = 1e-5
_CLOSE_ENOUGH_M = 3e-3
_MAX_STEP_RAD = 0.3
_MAX_ITERATIONS = 100


class UnreachableError(RobotStackError):
    """No joint angles within the limits give the wanted pose."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Chain:
    """Six links and a gripper. Poses are 4x4 matrices in the base frame, in metres.

    Forward kinematics takes one row of joint positions or many, and ignores the gripper's column.
    """

    links: tuple[DhLink, ...]
    lower_rad: SixAngles
    upper_rad: SixAngles
    gripper_turn_deg: float = 0
    """How the gripper is bolted to the flange, about its z axis."""

    @property
    def lower(self) -> Joints:
        """The lower limits, with the gripper's."""
        return np.array([*self.lower_rad, 0.0])

    @property
    def upper(self) -> Joints:
        """The upper limits, with the gripper's."""
        return np.array([*self.upper_rad, GRIPPER_OPEN_M])

    @cached_property
    def gripper_to_flange(self) -> Floats:
        """The gripper's frame in the flange's. They share their origin and their z axis."""
        return DhLink(0.0, 0, 0.0, self.gripper_turn_deg).transform(0.0)

    def link_frames(self, joints: Joints) -> Floats:
        """(..., 6, 4, 4): the pose of each link. The flange is last."""
        fixed, with_cos, with_sin = self._terms
        angles = np.asarray(joints)[..., : len(self.links), None, None]
        frames = fixed + np.cos(angles) * with_cos + np.sin(angles) * with_sin
        for index in range(1, len(self.links)):
            frames[..., index, :, :] = frames[..., index - 1, :, :] @ frames[..., index, :, :]
        return np.asarray(frames)

    def flange_pose(self, joints: Joints) -> Floats:
        """The pose of link 6, which is the one that the arm reports."""
        return self.link_frames(joints)[..., -1, :, :]

    def tool_pose(self, joints: Joints) -> Floats:
        """The pose of the tool point, with the gripper's axes."""
        return self._tool_of(self.flange_pose(joints))

    def tool_path(self, states: Joints) -> Floats:
        """(n, 3): the tool point at each of n states."""
        return self.tool_pose(states)[:, :3, 3]

    def solve_ik(self, goal: Floats, start: Joints) -> Joints:
        """Joints near `start` and within the limits that put the tool at `goal`, by damped least squares."""
        joints, lower, upper = start.copy(), self.lower, self.upper
        for _ in range(_MAX_ITERATIONS):
            frames = self.link_frames(joints)
            tool = self._tool_of(frames[-1])
            turn = np.cross(tool[:3, :3].T, goal[:3, :3].T).sum(axis=0) / 2
            error = np.concatenate([goal[:3, 3] - tool[:3, 3], _TURN_WEIGHT_M * turn])
            if np.linalg.norm(error) < _SOLVED_M:
                break
            axes = frames[:, :3, 2]
            jacobian = np.hstack([np.cross(axes, tool[:3, 3] - frames[:, :3, 3]), _TURN_WEIGHT_M * axes]).T
            step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _DAMPING * np.eye(6), error)
            joints[:6] += step * min(1.0, _MAX_STEP_RAD / max(np.abs(step).max(), _SOLVED_M))
            joints = np.clip(joints, lower, upper)
        facing_away = np.trace(tool[:3, :3].T @ goal[:3, :3]) < 1  # `turn` also vanishes at half a turn.
        if np.linalg.norm(error) > _CLOSE_ENOUGH_M or facing_away:
            x, y, z = goal[:3, 3]
            raise UnreachableError(f"the arm cannot reach x={x:.2f}, y={y:.2f}, z={z:.2f} m")
        return joints

    @cached_property
    def _terms(self) -> tuple[Floats, Floats, Floats]:
        """A link's transform is linear in the cosine and sine of its angle, so all six are found at once."""
        at_0, at_90, at_180 = (
            np.array([link.transform(turn * math.pi) for link in self.links]) for turn in (0, 0.5, 1)
        )
        fixed = (at_0 + at_180) / 2
        return fixed, at_0 - fixed, at_90 - fixed

    def _tool_of(self, flange: Floats) -> Floats:
        tool = flange @ self.gripper_to_flange
        tool[..., :3, 3] += TOOL_OFFSET_M * flange[..., :3, 2]
        return tool
