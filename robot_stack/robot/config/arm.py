"""What a rig file says of the arm and of its guard."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from robot_stack.core.config import ConfigError, Settings
from robot_stack.robot.calibration import Point
from robot_stack.robot.kinematics import HOME, JOINT_NAMES, LOWER_LIMITS, UPPER_LIMITS

Angle = Annotated[float, Field(ge=-3.5, le=3.5)]
Angles = tuple[Angle, Angle, Angle, Angle, Angle, Angle]

PARK: Angles = (0.0, 0.0, 0.0, 0.0, 0.5, 0.0)
"""Folded onto its own stops, where losing power does no harm."""


def _interface_name(name: str) -> str:
    if not (name.isascii() and name.replace("_", "").replace("-", "").isalnum() and name[0].isalpha()):
        raise ValueError(f"{name!r} cannot name a CAN interface; give one that `scripts/can-up` lists.")
    return name


Interface = Annotated[str, Field(min_length=1, max_length=15), AfterValidator(_interface_name)]


class SimArmSpec(Settings):
    driver: Literal["twin"]
    max_speed_rad_s: float = Field(default=3.0, gt=0, le=3.0)


class PiperArmSpec(Settings):
    driver: Literal["piper"]
    interface: Interface = "can0"
    rate_hz: float = Field(default=100, ge=50, le=200)
    high_follow: bool = False
    grip_nm: float = Field(default=1.0, ge=0.1, le=2.0)
    home_rad: Angles = tuple(HOME[:6].tolist())
    park_rad: Angles = PARK

    lower_rad: Angles = tuple(LOWER_LIMITS[:6].tolist())
    upper_rad: Angles = tuple(UPPER_LIMITS[:6].tolist())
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

    @model_validator(mode="after")
    def _consistent(self) -> "PiperArmSpec":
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


ArmSpec = Annotated[SimArmSpec | PiperArmSpec, Field(discriminator="driver")]
