"""The tree of a rig's coordinate frames, under the names that its URDF, TF and bags use.

As REP 103 asks, `base_link` and each camera's own frame have x forward and z up, and an optical frame has z
forward and y down.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from robot_stack.core.types import Floats, Joints
from robot_stack.robot.calibration import AnyCalibration, Point, WristCalibration
from robot_stack.robot.kinematics import JOINT_NAMES, TOOL_OFFSET_M, Chain, DhLink
from robot_stack.robot.links import FINGERS

BASE_FRAME = "base_link"
FLANGE_FRAME = "link6"
GRIPPER_FRAME = "gripper_base"
TOOL_FRAME = "tool"

_GRIPPER_COLUMN = JOINT_NAMES.index("gripper")
_OPTICAL_TO_CAMERA = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


def camera_frame(camera: str) -> str:
    return f"{camera}_color_frame"


def optical_frame(camera: str) -> str:
    return f"{camera}_color_optical_frame"


@dataclass(frozen=True, eq=False)
class Joint:
    name: str
    parent: str
    child: str
    origin: Floats
    """The child's 4x4 pose in the parent's frame, when the joint is at 0."""
    kind: Literal["fixed", "revolute", "prismatic"] = "fixed"
    column: int = 0
    """Of the state that moves it."""
    axis: Point = (0, 0, 1)
    """A revolute joint always turns about z."""
    multiplier: float = 1.0

    def transform(self, state: Joints) -> Floats:
        """The child's 4x4 pose in the parent's frame, in this state of the arm."""
        position, motion = self.multiplier * float(state[self.column]), np.eye(4)
        if self.kind == "revolute":
            motion = DhLink(0, 0, 0, 0).transform(position)
        elif self.kind == "prismatic":
            motion[:3, 3] = np.multiply(self.axis, position)
        return self.origin @ motion


def joints_of(arm: Chain, cameras: Mapping[str, AnyCalibration]) -> list[Joint]:
    """Each frame but the base's has one joint, which comes after that of its parent."""
    names = [BASE_FRAME, *(f"link{number}" for number in range(1, 7))]
    joints = [
        Joint(JOINT_NAMES[index], names[index], names[index + 1], link.transform(0.0), "revolute", index)
        for index, link in enumerate(arm.links)
    ]
    joints += [
        _fixed(FLANGE_FRAME, GRIPPER_FRAME, arm.gripper_to_flange),
        _fixed(GRIPPER_FRAME, TOOL_FRAME, DhLink(0, 0, TOOL_OFFSET_M, 0).transform(0.0)),
        # The state has the gripper's whole width, so that is a joint, and each finger follows half of it.
        Joint("gripper", GRIPPER_FRAME, "gripper_width", np.eye(4), "prismatic", _GRIPPER_COLUMN, (0, 1, 0)),
    ]
    joints += [
        Joint(
            f"{name}_joint", GRIPPER_FRAME, name, np.eye(4), "prismatic", _GRIPPER_COLUMN, (0, side, 0), 0.5
        )
        for name, side in FINGERS.items()
    ]
    for name, calibration in cameras.items():
        holder = FLANGE_FRAME if isinstance(calibration, WristCalibration) else BASE_FRAME
        joints += [
            _fixed(holder, camera_frame(name), np.array(calibration.frame) @ _OPTICAL_TO_CAMERA.T),
            _fixed(camera_frame(name), optical_frame(name), _OPTICAL_TO_CAMERA),
        ]
    return joints


def _fixed(parent: str, child: str, origin: Floats) -> Joint:
    return Joint(f"{child}_joint", parent, child, origin)
