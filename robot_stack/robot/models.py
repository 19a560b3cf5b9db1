"""The arms of the PIPER family, as `arm.model` names them.

Link tables and joint limits are AgileX's, from pyAgxArm (`api/constants.py`), for firmware S-V1.6-3 and
later. The turn of the gripper is from its URDFs (agx_arm_urdf). The home and park poses are our own.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from robot_stack.core.types import Joints
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, Chain, DhLink, SixAngles

ModelName = Literal["piper", "piper_x", "piper_l", "piper_h"]

_JOINT6_RAD = 2.0944
"""AgileX's sources give 120, 170 and 180 degrees. A rig gets the least, unless its file asks for more."""
_JOINT6_STOP_RAD = 2.967


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmModel(Chain):
    """One model's geometry, and the limits and poses that a rig has unless its file gives others."""

    name: ModelName
    label: str
    """What AgileX calls it."""
    home_rad: SixAngles = (0.0, 1.05, -0.95, 0.0, 1.1, 0.0)
    park_rad: SixAngles = (0.0, 0.0, 0.0, 0.0, 0.5, 0.0)
    """Folded onto its own stops, where losing power does no harm."""

    @property
    def home(self) -> Joints:
        """The home pose, with the gripper open."""
        return np.array([*self.home_rad, GRIPPER_OPEN_M])

    @property
    def travel(self) -> tuple[Joints, Joints]:
        """How far the joints can turn, which a rig's narrower limits do not change."""
        lower, upper = MODELS[self.name].lower, MODELS[self.name].upper
        lower[5], upper[5] = -_JOINT6_STOP_RAD, _JOINT6_STOP_RAD
        return np.minimum(lower, self.lower), np.maximum(upper, self.upper)


PIPER = ArmModel(
    name="piper",
    label="PIPER",
    links=(
        DhLink(0.0, 0, 0.123, 0),
        DhLink(0.0, -90, 0.0, -172.22),
        DhLink(0.28503, 0, 0.0, -102.78),
        DhLink(-0.02198, 90, 0.25075, 0),
        DhLink(0.0, -90, 0.0, 0),
        DhLink(0.0, 90, 0.091, 0),
    ),
    lower_rad=(-2.6179, 0.0, -2.967, -1.745, -1.22, -_JOINT6_RAD),
    upper_rad=(2.6179, 3.14, 0.0, 1.745, 1.22, _JOINT6_RAD),
)
_PIPER_X = ArmModel(
    name="piper_x",
    label="PiPER-X",
    links=(
        DhLink(0.0, 0, 0.123, 180),
        DhLink(0.0, 90, 0.0, 7.78),
        DhLink(0.28503, 0, 0.0, 162.61),
        DhLink(0.27364, 0, 0.0, 4.62),
        DhLink(0.07466, -90, 0.0, 90),
        DhLink(0.0, 90, 0.03526, 0),
    ),
    lower_rad=(-2.6179, 0.0, -2.967, -1.553, -1.553, -_JOINT6_RAD),
    upper_rad=(2.6179, 3.14, 0.0, 1.553, 1.553, _JOINT6_RAD),
    gripper_turn_deg=90,
    # Its wrist pitches with joint 4, where the others pitch with joint 5.
    home_rad=(0.0, 1.05, -0.95, 1.1, 0.0, 0.0),
    park_rad=(0.0, 0.0, 0.0, 0.5, 0.0, 0.0),
)
_PIPER_L = ArmModel(
    name="piper_l",
    label="PiPER-L",
    links=(
        DhLink(0.0, 0, 0.123, 0),
        DhLink(0.0, -90, 0.0, -172.22),
        DhLink(0.33823, 0, 0.0, -102.78),
        DhLink(-0.02301, 90, 0.32075, 0),
        DhLink(0.0, -90, 0.0, 0),
        DhLink(0.0, 90, 0.091, 0),
    ),
    lower_rad=(-2.6179, 0.0, -2.967, -2.216, -1.562, -_JOINT6_RAD),
    upper_rad=(2.6179, 3.14, 0.0, 2.216, 1.562, _JOINT6_RAD),
)
_PIPER_H = ArmModel(
    name="piper_h",
    label="PiPER-H",
    links=(
        DhLink(0.0, 0, 0.123, 0),
        DhLink(0.0, -90, 0.0, -172.22),
        DhLink(0.28503, 0, 0.0, -102.78),
        DhLink(-0.02198, 90, 0.25575, 0),
        DhLink(0.0, -90, 0.0, 0),
        DhLink(0.0, 90, 0.0963, 0),
    ),
    lower_rad=(-2.6179, 0.0, -2.967, -2.356, -1.562, -_JOINT6_RAD),
    upper_rad=(2.6179, 3.14, 0.0, 2.356, 1.562, _JOINT6_RAD),
)

MODELS: dict[str, ArmModel] = {model.name: model for model in (PIPER, _PIPER_X, _PIPER_L, _PIPER_H)}

FAMILY_LOWER: Joints = np.min([model.travel[0] for model in MODELS.values()], axis=0)
FAMILY_UPPER: Joints = np.max([model.travel[1] for model in MODELS.values()], axis=0)
"""No model turns further. They serve to tell a PIPER's angles from other numbers, and never as limits."""
