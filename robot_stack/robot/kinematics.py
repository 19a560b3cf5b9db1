"""The PIPER's geometry, from its modified Denavit-Hartenberg table (firmware S-V1.6-3 and later)."""

import math
from dataclasses import dataclass

import numpy as np

from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Floats, Joints

JOINT_NAMES = ("joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "gripper")
GRIPPER_OPEN_M = 0.07
LOWER_LIMITS: Joints = np.array([-2.6179, 0.0, -2.967, -1.745, -1.22, -2.0944, 0.0])
UPPER_LIMITS: Joints = np.array([2.6179, 3.14, 0.0, 1.745, 1.22, 2.0944, GRIPPER_OPEN_M])
HOME: Joints = np.array([0.0, 1.05, -0.95, 0.0, 1.1, 0.0, GRIPPER_OPEN_M])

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


LINKS = (
    DhLink(0.0, 0, 0.123, 0),
    DhLink(0.0, -90, 0.0, -172.22),
    DhLink(0.28503, 0, 0.0, -102.78),
    DhLink(-0.02198, 90, 0.25075, 0),
    DhLink(0.0, -90, 0.0, 0),
    DhLink(0.0, 90, 0.091, 0),
)

# A link's transform is linear in the cosine and sine of its angle, so all six are worked out at once.
_AT_0, _AT_90, _AT_180 = (
    np.array([link.transform(turn * math.pi) for link in LINKS]) for turn in (0, 0.5, 1)
)
_FIXED = (_AT_0 + _AT_180) / 2
_WITH_COS, _WITH_SIN = _AT_0 - _FIXED, _AT_90 - _FIXED

_DAMPING = 1e-4
_TURN_WEIGHT_M = 0.1
"""In inverse kinematics, one radian of error weighs as much as this distance."""
_SOLVED_M = 1e-5
_CLOSE_ENOUGH_M = 3e-3
_MAX_STEP_RAD = 0.3
_MAX_ITERATIONS = 100


class UnreachableError(RobotStackError):
    """No joint angles within the limits give the wanted pose."""


def within_limits(joints: Joints) -> Joints:
    return np.asarray(np.clip(joints, LOWER_LIMITS, UPPER_LIMITS))


def link_frames(joints: Joints) -> Floats:
    """(..., 6, 4, 4): each link's frame in the base frame, for one pose or many. The flange is last."""
    angles = np.asarray(joints)[..., : len(LINKS), None, None]
    frames = _FIXED + np.cos(angles) * _WITH_COS + np.sin(angles) * _WITH_SIN
    for index in range(1, len(LINKS)):
        frames[..., index, :, :] = frames[..., index - 1, :, :] @ frames[..., index, :, :]
    return np.asarray(frames)


def tool_pose(joints: Joints) -> Floats:
    """The tool point's frame in the base frame, as a 4x4 matrix, for one pose or for each of many."""
    return _tool_of(link_frames(joints)[..., -1, :, :])


def tool_path(states: Joints) -> Floats:
    """(n, 3): the tool point at each of n states."""
    return tool_pose(states)[:, :3, 3]


def solve_ik(goal: Floats, start: Joints) -> Joints:
    """Joints near `start` that put the tool at the 4x4 pose `goal`, by damped least squares."""
    joints = start.copy()
    for _ in range(_MAX_ITERATIONS):
        frames = link_frames(joints)
        tool = _tool_of(frames[-1])
        turn = np.cross(tool[:3, :3].T, goal[:3, :3].T).sum(axis=0) / 2
        error = np.concatenate([goal[:3, 3] - tool[:3, 3], _TURN_WEIGHT_M * turn])
        if np.linalg.norm(error) < _SOLVED_M:
            break
        axes = frames[:, :3, 2]
        jacobian = np.hstack([np.cross(axes, tool[:3, 3] - frames[:, :3, 3]), _TURN_WEIGHT_M * axes]).T
        step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _DAMPING * np.eye(6), error)
        joints[:6] += step * min(1.0, _MAX_STEP_RAD / max(np.abs(step).max(), _SOLVED_M))
        joints = within_limits(joints)
    facing_away = np.trace(tool[:3, :3].T @ goal[:3, :3]) < 1  # `turn` also vanishes at half a turn.
    if np.linalg.norm(error) > _CLOSE_ENOUGH_M or facing_away:
        x, y, z = goal[:3, 3]
        raise UnreachableError(f"the arm cannot reach x={x:.2f}, y={y:.2f}, z={z:.2f} m")
    return joints


def _tool_of(flange: Floats) -> Floats:
    tool = flange.copy()
    tool[..., :3, 3] += TOOL_OFFSET_M * flange[..., :3, 2]
    return tool
