"""Plans a motion by warping the most similar demo, to pass through a new grasp and a new release."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from robot_stack.core.types import Floats, Joints
from robot_stack.robot.grasp import CLOSING_M
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, Chain, UnreachableError

_CANDIDATES = 4
"""How many demos are tried, if warping one leaves the arm's reach."""
_TURN_WEIGHT_M = 0.05
"""In the search for a similar demo, one radian of yaw weighs as much as this distance."""
_VERTICAL_SHARE = 0.1
"""The warp grows with horizontal travel, and hardly at all in a descent, which must stay straight."""
_GRIPPER_WEIGHT_RAD_M = 10
_ON_THE_WAY_RAD = 0.15
_JOINING_RAD_S = 0.5


@dataclass(frozen=True)
class Trajectory:
    states: Joints
    actions: Joints
    grasp: int
    release: int
    """The rows at which the gripper closes and opens."""

    def keyposes(self, arm: Chain) -> Floats:
        """(2, 4): the tool's commanded x, y, z and yaw at the grasp and at the release.

        The yaw is the direction in which the fingers slide, so half a turn makes no difference.
        """
        poses = arm.tool_pose(self.actions[[self.grasp, self.release]])
        return np.column_stack([poses[:, :3, 3], np.arctan2(poses[:, 1, 1], poses[:, 0, 1])])

    def row_nearest(self, state: Joints) -> int:
        """How far along this trajectory an arm in that state is."""
        return int(self._distances_rad(state).round(2).argmin())

    def joined_from(self, state: Joints, rate_hz: float) -> "Trajectory | None":
        """This trajectory for an arm in that state. One that is not on it first goes slowly to its start.

        None if the gripper may hold something, which it would drop there.
        """
        if self._distances_rad(state).min() <= _ON_THE_WAY_RAD:
            return self
        if state[6] < min(self.states[: self.grasp + 1, 6].max(), GRIPPER_OPEN_M) - CLOSING_M:
            return None
        steps = math.ceil(np.abs(self.actions[0] - state)[:6].max() / _JOINING_RAD_S * rate_hz)
        way = np.linspace(state, self.actions[0], steps, endpoint=False)
        states, actions = (np.concatenate([way, each]) for each in (self.states, self.actions))
        return Trajectory(states, actions, self.grasp + steps, self.release + steps)

    def _distances_rad(self, state: Joints) -> Floats:
        return np.asarray(
            np.linalg.norm((self.states - state) * np.append(np.ones(6), _GRIPPER_WEIGHT_RAD_M), axis=1)
        )


def plan(
    arm: Chain, demos: Sequence[Trajectory], points_m: Floats, yaw_rad: float | None
) -> Trajectory | None:
    """A trajectory that grasps at `points_m[0]` with this yaw, and releases at `points_m[1]`.

    Without a yaw it keeps the demo's. It gives None if the arm cannot reach the points.
    """
    known = np.array([demo.keyposes(arm) for demo in demos])
    shifts_m = points_m - known[..., :2]
    turns = np.zeros(len(demos)) if yaw_rad is None else yaw_rad - known[:, 0, 3]
    turns -= math.pi * np.round(turns / math.pi)
    distances = np.linalg.norm(shifts_m, axis=2) @ (1, 0.5) + _TURN_WEIGHT_M * np.abs(turns)
    for index in np.argsort(distances, kind="stable")[:_CANDIDATES]:
        try:
            return _warped(arm, demos[index], shifts_m[index], turns[index])
        except UnreachableError:
            continue
    return None


def _warped(arm: Chain, demo: Trajectory, shifts_m: Floats, turn_rad: float) -> Trajectory:
    """Moves the tool by `shifts_m[0]` at the grasp and by `shifts_m[1]` at the release."""
    poses = arm.tool_pose(demo.actions)
    moves_m = np.diff(poses[:, :3, 3], axis=0, prepend=poses[:1, :3, 3]) * (1, 1, _VERTICAL_SHARE)
    travel_m = np.cumsum(np.linalg.norm(moves_m, axis=1) + 1e-9)
    knots_m = travel_m[[0, demo.grasp, demo.release]]
    for axis in (0, 1):
        poses[:, axis, 3] += np.interp(travel_m, knots_m, [0, *shifts_m[:, axis]])
    turns = np.outer(np.interp(travel_m, knots_m, [0, turn_rad, 0]), (0, 0, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(turns).as_matrix() @ poses[:, :3, :3]

    actions, change = [], np.zeros(demo.actions.shape[1])
    for pose, recorded in zip(poses, demo.actions, strict=True):
        actions.append(np.append(arm.solve_ik(pose, recorded + change)[:6], recorded[6]))
        change = actions[-1] - recorded
    return replace(demo, states=demo.states + (actions - demo.actions), actions=np.array(actions))
