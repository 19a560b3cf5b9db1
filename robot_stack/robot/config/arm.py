"""What a rig file says of the arm and of its guard."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, model_validator

from robot_stack.core.config import ConfigError
from robot_stack.core.types import Joints
from robot_stack.robot.calibration import Point
from robot_stack.robot.config.device import DeviceContext, DeviceSpec
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, JOINT_NAMES
from robot_stack.robot.models import MODELS, PIPER, ArmModel, ModelName
from robot_stack.robot.protocols import Arm

Angle = Annotated[float, Field(ge=-3.5, le=3.5)]
Angles = tuple[Angle, Angle, Angle, Angle, Angle, Angle]

_FROM_MODEL = ("home_rad", "park_rad", "lower_rad", "upper_rad")


class ArmSpec(DeviceSpec):
    """The limits that the guard enforces, on a real arm and in the simulator alike."""

    robot: ClassVar[str]
    """The name that its episodes store."""
    is_simulated: ClassVar[bool] = False
    """True for `driver: sim`, which is reset for each episode. An emulated arm behaves as a real one."""
    state_hz: ClassVar[float] = 200
    """How often it reports its joints."""

    model: ModelName = "piper"
    rate_hz: float = Field(default=100, ge=50, le=200)
    home_rad: Angles = PIPER.home_rad
    park_rad: Angles = PIPER.park_rad

    lower_rad: Angles = PIPER.lower_rad
    upper_rad: Angles = PIPER.upper_rad
    max_opening_m: float = Field(default=0.1, gt=0, le=0.1)
    max_speed_rad_s: float = Field(default=1.5, gt=0, le=3.0)
    gentle_speed_rad_s: float = Field(default=0.5, ge=0.05, le=1.0)
    max_acceleration_rad_s2: float = Field(default=5.0, ge=0.1, le=5.0)
    workspace_min_m: Point = (-0.15, -0.6, -0.5)
    workspace_max_m: Point = (0.75, 0.6, 0.8)
    table_height_m: float = Field(default=0.0, ge=-1, le=1)
    max_lead_rad: float = Field(default=0.35, ge=0.05, le=1.0)
    max_tracking_error_rad: float = Field(default=0.1, ge=0.02, le=0.5)
    command_timeout_s: float = Field(default=0.15, ge=0.05, le=2)
    feedback_timeout_s: float = Field(default=0.1, ge=0.03, le=2)
    camera_timeout_s: float = Field(default=0.1, ge=0.05, le=5)

    @abstractmethod
    def open(self, context: DeviceContext, *, watching: bool) -> Arm:
        """Connects to the arm. While `watching`, a leader has its bus, and nothing may be sent."""

    def check_free(self) -> None:
        """Raises if a run could not connect to the arm now."""

    @property
    def kinematics(self) -> ArmModel:
        """Its model, with this rig's joint limits."""
        return replace(MODELS[self.model], lower_rad=self.lower_rad, upper_rad=self.upper_rad)

    @property
    def home(self) -> Joints:
        """The home pose, with the gripper open."""
        return np.array([*self.home_rad, min(GRIPPER_OPEN_M, self.max_opening_m)])

    @model_validator(mode="before")
    @classmethod
    def _with_the_models_defaults(cls, keys: object) -> object:
        if isinstance(keys, dict) and (model := MODELS.get(str(keys.get("model")))):
            return {key: getattr(model, key) for key in _FROM_MODEL} | keys
        return keys

    @model_validator(mode="after")
    def _consistent(self) -> "ArmSpec":
        for index, (low, high) in enumerate(zip(self.lower_rad, self.upper_rad, strict=True)):
            joint = JOINT_NAMES[index]
            if low >= high:
                raise ConfigError(f"{joint}'s lower limit is not below its upper; swap them.", "lower_rad")
            for key in ("home_rad", "park_rad"):
                if not low <= getattr(self, key)[index] <= high:
                    raise ConfigError(f"{key} puts {joint} outside its limits; set it within them.", key)
        if any(low >= high for low, high in zip(self.workspace_min_m, self.workspace_max_m, strict=True)):
            message = "the workspace is empty; make each minimum smaller than its maximum."
            raise ConfigError(message, "workspace_min_m")
        if self.max_tracking_error_rad >= self.max_lead_rad:
            message = "a blocked arm would go unnoticed; set max_tracking_error_rad below max_lead_rad."
            raise ConfigError(message, "max_lead_rad")
        return self
