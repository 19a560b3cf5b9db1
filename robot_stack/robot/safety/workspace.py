"""The box that the arm stays in, and the table that it stays above."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_stack.core.types import Floats, Joints
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.kinematics import TOOL_OFFSET_M, Chain, UnreachableError

_TIP_M = TOOL_OFFSET_M + 0.01
_FINGER_M = 0.008
_HOUSING = [(x, y, z, 1) for x in (-0.025, 0.025) for y in (-0.062, 0.062) for z in (0.01, 0.066)]
_JOINT_RADIUS_M = 0.035
"""Of the elbow and the wrist. It counts against the table only, as the elbow swings far behind the base."""
_INSET_M = 0.002


@dataclass(frozen=True, eq=False)
class Workspace:
    chain: Chain
    lower_m: Floats
    upper_m: Floats
    table_m: float
    hand: Floats
    """(4, n), in the flange's frame: the open fingertips, and the corners of the gripper's housing."""

    @classmethod
    def of(cls, arm: ArmSpec, opening_m: float | None = None) -> "Workspace":
        """Until the gripper's own stroke is known, it counts as the widest that the rig allows."""
        reach_m = (opening_m or arm.max_opening_m) / 2 + _FINGER_M
        hand = np.array([(0, reach_m, _TIP_M, 1), (0, -reach_m, _TIP_M, 1), *_HOUSING]).T
        chain, lower_m, upper_m = arm.kinematics, np.array(arm.workspace_min_m), np.array(arm.workspace_max_m)
        return cls(chain, lower_m, upper_m, arm.table_height_m, chain.gripper_to_flange @ hand)

    def depth_m(self, joints: Joints) -> float:
        """How far the arm is outside, which is negative while it is inside."""
        return _depth_m(self, tuple(joints.tolist()))

    def breach(self, joints: Joints | Sequence[float]) -> str | None:
        """In words, where this pose is outside."""
        depths = self.depths_m(np.asarray(joints))
        side = int(depths.argmax())
        if depths[side] <= 0:
            return None
        where = "below the table" if side == 6 else f"outside the workspace in {'xyz'[side % 3]}"
        return f"{depths[side] * 1000:.0f} mm {where}"

    def nearest_inside(self, joints: Joints) -> Joints | None:
        """The pose shifted just inside without being turned, so that it can slide along a boundary."""
        if self.depth_m(joints) + _INSET_M <= 0:
            return joints
        depths = np.maximum(self.depths_m(joints) + _INSET_M, 0)
        depths[2] = max(depths[2], depths[6])
        goal = self.chain.tool_pose(joints)
        goal[:3, 3] += depths[:3] - depths[3:6]
        try:
            shifted = np.append(self.chain.solve_ik(goal, joints)[:6], joints[6])
        except UnreachableError:
            return None
        return shifted if self.depth_m(shifted) <= 0 else None

    def depths_m(self, joints: Joints) -> Floats:
        """Past the three lower faces, the three upper ones, and the table."""
        frames = self.chain.link_frames(joints)
        hand = frames[-1, :3] @ self.hand
        low, high = hand.min(axis=1), hand.max(axis=1)
        lowest = min(low[2], frames[2:5, 2, 3].min() - _JOINT_RADIUS_M)
        return np.concatenate([self.lower_m - low, high - self.upper_m, [self.table_m - lowest]])


@functools.lru_cache(maxsize=16)
def _depth_m(workspace: Workspace, joints: tuple[float, ...]) -> float:
    """The guard asks about the same few poses several times in each step."""
    return float(workspace.depths_m(np.array(joints)).max())
