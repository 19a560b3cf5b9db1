"""What a rig file says of the emulators that stand in for its devices."""

from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from robot_stack.core.config import ConfigError, Settings
from robot_stack.robot.config.arm import Angles
from robot_stack.robot.config.viewpoint import Viewpoint
from robot_stack.robot.firmware import Firmware
from robot_stack.robot.models import ModelName

FaultKind = Literal[
    "cable_pulled",
    "adapter_unplugged",
    "collision",
    "motor_hot",
    "motors_off",
    "teach_mode",
    "arm_blocked",
    "joint_slipped",
    "power_off",
    "gripper_error",
    "limits_corrupted",
    "feedback_moved",
    "send_fails",
    "bus_errors",
    "other_sender",
    "leader_appears",
    "trigger_untouched",
    "camera_busy",
    "camera_stalled",
    "camera_unplugged",
    "camera_bumped",
    "camera_clock_jump",
    "cameras_swapped",
]


class InjectedFault(Settings):
    kind: FaultKind
    camera: str | None = None
    joint: int = Field(default=2, ge=1, le=6)
    by_deg: float = Field(default=5, ge=-90, le=90)
    """For `joint_slipped`: the joint's true angle minus the one that it reports."""
    episode: int = Field(default=1, ge=0, validation_alias="take")
    """It counts from the start of this episode, or from the start of the run if 0."""
    after_s: float = Field(default=0, ge=0, le=1e6)
    for_s: float | None = Field(default=None, gt=0, le=1e6)

    @model_validator(mode="after")
    def _names_its_camera(self) -> "InjectedFault":
        if self.kind.startswith("camera_") and self.camera is None:
            raise ConfigError(f"the fault {self.kind} needs a camera; add `camera: NAME`.", "kind")
        return self


class EmulatedCamera(Viewpoint):
    model: Literal["D435", "D405"] = "D435"
    usb: Literal["3.2", "2.1"] = "3.2"
    clock: Literal["global_time", "system_time", "hardware_clock"] = "global_time"
    latency_s: float = Field(default=0, ge=0, le=0.5)


class EmulationSpec(Settings):
    cameras: dict[str, EmulatedCamera] = Field(default_factory=dict)
    model: ModelName | None = None
    """The arm that is emulated, if it is not the one that `arm.model` names."""
    firmware: Firmware = "S-V1.8-2"
    stroke_mm: int = Field(default=70, ge=0, le=100)
    leader_offset_rad: Angles = (0.0,) * 6
    """The true angles of a leader with its own adapter, minus those that it sends."""
    attended: bool = False
    """Behave as a physical rig does: wait for the operator, and keep the simulator's true poses hidden."""
    faults: tuple[InjectedFault, ...] = ()
    can_log: Path | None = None

    def camera(self, name: str) -> EmulatedCamera:
        """A camera on the wrist needs no entry."""
        return self.cameras.get(name, EmulatedCamera())
