"""What a rig file says of each camera."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from robot_stack.robot.calibration import AnyCalibration
from robot_stack.robot.config.device import DeviceContext, DeviceSpec
from robot_stack.robot.kinematics import Chain
from robot_stack.robot.models import PIPER
from robot_stack.robot.protocols import Camera

Pixels = Annotated[int, Field(ge=16, le=4096)]


class CameraSpec(DeviceSpec):
    """The keys of any camera: a device, a simulated camera or a video file."""

    mount: Literal["fixed", "wrist"] = "fixed"
    """Whether it stands in the room, or is on the gripper."""

    @abstractmethod
    def open(self, name: str, context: DeviceContext) -> Camera:
        """Opens the camera that the rig file calls `name`. Pass it through `context.keep`."""

    @property
    def has_depth(self) -> bool:
        return False

    @property
    def joined_domain(self) -> int | None:
        """The DDS domain of the lab's own nodes, if its driver joins one. A simulation keeps out of it."""
        return None

    @property
    def is_on_wrist(self) -> bool:
        return self.mount == "wrist"

    @property
    def calibration(self) -> AnyCalibration | None:
        """What is known without measuring, in its usual place or on the standard arm."""
        return self.known_calibration(PIPER)

    def known_calibration(self, arm: Chain, position: str | None = None) -> AnyCalibration | None:
        """Its optics and its place on this arm or at a tripod's position, if known without being measured."""
        return None

    def nominal_hz(self, tick_hz: float) -> float | None:
        """The frame rate that the quality check expects, if any. `tick_hz` is the study's rate."""
        return None


class DeviceCameraSpec(CameraSpec):
    """The keys of a physical camera, which delivers frames at its own rate on the host's clock."""

    has_emulator: ClassVar[bool] = False
    rate_fix: ClassVar[str] = "give it a USB controller of its own, add light, or lower its size or rate_hz"
    """What `doctor` advises if it delivers too few frames."""
    exposure_setting: ClassVar[str] = "the exposure in its driver"
    """What `doctor` advises to change if its images are too dark or too bright."""

    width: Pixels = 640
    height: Pixels = 480
    rate_hz: float = Field(default=30, ge=1, le=240)
    camera_info: Path | None = None
    """A ROS or OpenCV file of intrinsics, relative to the rig file."""
    fixed: bool = True
    """False switches its view check off."""

    @property
    def knows_intrinsics(self) -> bool:
        """Whether the device reports its own optics, so that it needs no `camera_info` file."""
        return False

    @property
    def has_view_check(self) -> bool:
        return self.fixed and not self.is_on_wrist

    @property
    @abstractmethod
    def device(self) -> str:
        """What tells this camera from all others, such as its serial number. Calibrations are tied to it."""

    def nominal_hz(self, tick_hz: float) -> float:
        return self.rate_hz
