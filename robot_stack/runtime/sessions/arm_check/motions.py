"""The small motions of the check, and the words for what the operator should see in each."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import TripError
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.safety.guard import rig_limits
from robot_stack.robot.safety.workspace import Workspace

Halt = Literal["stop", "release"]
GRIPPER = JOINT_NAMES.index("gripper")

_LEG_S, _PAUSE_S = 2.0, 0.7
_PARTS = ("the whole arm", "the upper arm", "the forearm", "the wrist", "the wrist", "the gripper alone")
_HALTS: dict[Halt, str] = {
    "stop": "Halfway, the check stops it as the stop key would. Clear that fault afterwards.",
    "release": "Halfway, all commands stop. The arm should hold, but keep clear of where it would fall.",
}


@dataclass(frozen=True)
class Step:
    column: int
    turn_deg: float = 0
    halt: Halt | None = None
    """How the motion is cut short."""

    @property
    def name(self) -> str:
        return self.halt or JOINT_NAMES[self.column]


STEPS = (
    # A folded arm rests on the stops of joints 2 and 3. Lifting the forearm first frees the wrist.
    Step(2, -20),
    Step(1, 15),
    Step(0, 15),
    Step(3, 15),
    Step(4, -15),
    Step(5, 15),
    Step(GRIPPER),
    Step(0, -15, "stop"),
    Step(0, -15, "release"),
)


@dataclass(frozen=True)
class Motion:
    """A smooth motion through some poses, with a pause at each but the first."""

    poses: tuple[Joints, ...]
    leg_s: float
    expected: str
    """What the operator should see, as a clause."""
    note: str = ""

    @property
    def duration_s(self) -> float:
        return (len(self.poses) - 1) * (self.leg_s + _PAUSE_S)

    def at(self, time_s: float) -> Joints:
        leg = min(int(time_s / (self.leg_s + _PAUSE_S)), len(self.poses) - 2)
        share = min(1.0, (time_s - leg * (self.leg_s + _PAUSE_S)) / self.leg_s)
        start, end = self.poses[leg : leg + 2]
        return np.asarray(start + (end - start) * (1 - math.cos(math.pi * share)) / 2)


def plan_motion(step: Step, arm: ArmSpec, pose: Joints) -> Motion:
    """The step's motion from `pose`, or the opposite one if only that has room. Raises if neither has."""
    limits = rig_limits(arm)
    start = limits.clamp(pose)  # The guard does this too, when the arm is enabled.
    if step.column == GRIPPER:
        opened, closed = (np.append(start[:GRIPPER], width_m) for width_m in (arm.max_opening_m, 0))
        expected = "the gripper opens fully, and then closes until its fingers touch"
        return Motion((pose, opened, closed), _LEG_S, expected, "Keep everything out from between them.")
    workspace = Workspace.of(arm)
    for turn_rad in np.radians([step.turn_deg, -step.turn_deg]):
        goal = start + turn_rad * np.eye(len(pose))[step.column]
        if (limits.clamp(goal) == goal).all() and workspace.depth_m(goal) <= max(workspace.depth_m(start), 0):
            speed_rad_s = min(arm.gentle_speed_rad_s, arm.max_speed_rad_s)
            leg_s = max(_LEG_S, math.pi / 2 * abs(turn_rad) / speed_rad_s)
            expected = f"{_PARTS[step.column]} {_way(arm, start, goal, step.column)}"
            return Motion((pose, goal), leg_s, expected, _HALTS[step.halt] if step.halt else "")
    raise TripError(
        f"{JOINT_NAMES[step.column]} has no room to turn by {abs(step.turn_deg):g} degrees within the rig "
        "file's limits and workspace; start from the folded rest pose"
    )


def _way(arm: ArmSpec, start: Joints, goal: Joints, joint: int) -> str:
    """The direction of a joint's turn, from where its axis points: ahead, to the arm's left, or up."""
    model = arm.kinematics
    ahead = np.array([math.cos(start[0]), math.sin(start[0]), 0])
    axis = model.link_frames(start)[joint, :3, 2] * np.sign(goal[joint] - start[joint])
    roll, pitch, yaw = axis @ ahead, axis @ np.cross((0, 0, 1), ahead), axis[2]
    if abs(yaw) >= max(abs(roll), abs(pitch)):
        return f"turns {'anticlockwise' if yaw > 0 else 'clockwise'}, seen from above"
    if abs(roll) >= abs(pitch):
        return f"rolls {'clockwise' if roll > 0 else 'anticlockwise'}, seen from behind the arm"
    poses = np.array([start, goal])
    end, path = "the gripper", model.tool_path(poses)
    if joint == 1:
        end, path = "the elbow", model.link_frames(poses)[:, 2, :3, 3]
    forward, up = (path[1] - path[0]) @ ahead, (path[1] - path[0])[2]
    if abs(up) >= abs(forward):
        return f"tilts so that {end} goes {'up' if up > 0 else 'down'}"
    return f"tilts so that {end} goes {'forward' if forward > 0 else 'back'}"
