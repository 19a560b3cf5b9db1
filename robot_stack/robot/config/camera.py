"""What a rig file says of each camera."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from robot_stack.core.config import ConfigError, Settings
from robot_stack.robot.calibration import Calibration, Point, look_at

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


class SimCameraSpec(Viewpoint):
    driver: Literal["twin"]
    width: Pixels = 320
    height: Pixels = 240
    depth: bool = False

    @property
    def calibration(self) -> Calibration:
        return self.calibration_at(self.width, self.height)


class VideoCameraSpec(Settings):
    driver: Literal["video"]
    path: Path
    """Relative to the rig file."""


class DeviceCameraSpec(Settings):
    width: Pixels = 640
    height: Pixels = 480
    camera_info: Path | None = None
    """A ROS or OpenCV file of intrinsics, relative to the rig file."""
    fixed: bool = True
    """False for one that moves with the arm, whose view cannot be checked."""


class V4l2CameraSpec(DeviceCameraSpec):
    driver: Literal["v4l2"]
    path: Path
    rate_hz: float = Field(default=30, ge=1, le=240)

    @property
    def device(self) -> str:
        return str(self.path)


class RealSenseSpec(DeviceCameraSpec):
    driver: Literal["realsense"]
    serial: str = Field(min_length=1, max_length=40)
    rate_hz: int = Field(default=30, ge=5, le=120)
    depth: bool = False
    auto_exposure: bool = False
    exposure_ms: float = Field(default=15, ge=0.1, le=200)
    gain: float | None = Field(default=None, ge=0)
    white_balance_k: int = Field(default=4600, ge=2800, le=6500)
    reconnect_s: float = Field(default=20, ge=0, le=600)

    @model_validator(mode="after")
    def _exposure_fits_a_frame(self) -> "RealSenseSpec":
        if not self.auto_exposure and self.exposure_ms * self.rate_hz > 1000:
            raise ConfigError(
                f"an exposure of {self.exposure_ms:g} ms would lower the rate; "
                f"at {self.rate_hz} Hz, set exposure_ms to {1000 // self.rate_hz} or less.",
                "exposure_ms",
            )
        return self

    @property
    def device(self) -> str:
        return self.serial


CameraSpec = Annotated[
    SimCameraSpec | VideoCameraSpec | V4l2CameraSpec | RealSenseSpec, Field(discriminator="driver")
]
