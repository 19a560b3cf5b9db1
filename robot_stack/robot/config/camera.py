"""What a rig file says of each camera."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, model_validator

from robot_stack.core.config import ConfigError, Settings
from robot_stack.robot.calibration import Calibration, Point, look_at
from robot_stack.robot.config.device import DeviceContext, DeviceSpec
from robot_stack.robot.protocols import Camera

Pixels = Annotated[int, Field(ge=16, le=4096)]


class Viewpoint(Settings):
    """Where a camera stands in the simulator's room."""

    position_m: Point
    aim_m: Point = (0.32, 0.0, 0.05)
    fov_deg: float = Field(default=36, ge=5, le=150)

    @model_validator(mode="after")
    def _has_direction(self) -> "Viewpoint":
        if self.position_m == self.aim_m:
            raise ConfigError("the camera stands on the point that it aims at; move one.", "position_m")
        return self

    def calibration_at(self, width: int, height: int) -> Calibration:
        return look_at(self.position_m, self.aim_m, self.fov_deg, width, height)


class CameraSpec(DeviceSpec):
    """The keys of any camera: a device, a simulated camera or a video file."""

    @abstractmethod
    def open(self, name: str, context: DeviceContext) -> Camera:
        """Opens the camera that the rig file calls `name`. Pass it through `context.keep`."""

    @property
    def has_depth(self) -> bool:
        return False

    @property
    def calibration(self) -> Calibration | None:
        """Its optics and its place, if they are known without being measured."""
        return None

    def nominal_hz(self, tick_hz: float) -> float | None:
        """The frame rate that the quality check expects, if any. `tick_hz` is the study's rate."""
        return None


class DeviceCameraSpec(CameraSpec):
    """The keys of a physical camera, which delivers frames at its own rate on the host's clock."""

    has_emulator: ClassVar[bool] = False
    knows_intrinsics: ClassVar[bool] = False
    """Whether the device reports its own optics, so that it needs no `camera_info` file."""

    width: Pixels = 640
    height: Pixels = 480
    rate_hz: float = Field(default=30, ge=1, le=240)
    camera_info: Path | None = None
    """A ROS or OpenCV file of intrinsics, relative to the rig file."""
    fixed: bool = True
    """False for one that moves with the arm, whose view cannot be checked."""

    @property
    @abstractmethod
    def device(self) -> str:
        """What tells this camera from all others, such as its serial number. Calibrations are tied to it."""

    def nominal_hz(self, tick_hz: float) -> float:
        return self.rate_hz
