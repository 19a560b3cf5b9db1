"""What a rig file says, and the built-in `sim` rig."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from robot_stack.core.errors import InputError
from robot_stack.core.settings import FormatVersion, MistakeError, Settings, load_settings
from robot_stack.robot.calibration import Calibration, Point, look_at

Pixels = Annotated[int, Field(ge=16, le=4096)]

_TOPIC_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")


class TwinArmSpec(Settings):
    driver: Literal["twin"]
    max_speed_rad_s: float = Field(default=3.0, gt=0, le=3.0)


class TwinCameraSpec(Settings):
    driver: Literal["twin"]
    position_m: Point
    aim_m: Point = (0.32, 0.0, 0.05)
    fov_deg: float = Field(default=36, ge=5, le=150)
    width: Pixels = 320
    height: Pixels = 240

    @model_validator(mode="after")
    def _has_direction(self) -> "TwinCameraSpec":
        if self.position_m == self.aim_m:
            raise MistakeError("the camera stands on the point that it aims at; move one.", "position_m")
        return self

    @property
    def calibration(self) -> Calibration:
        return look_at(self.position_m, self.aim_m, self.fov_deg, self.width, self.height)


class VideoCameraSpec(Settings):
    driver: Literal["video"]
    path: Path
    """Relative to the rig file."""


class V4l2CameraSpec(Settings):
    driver: Literal["v4l2"]
    path: Path
    width: Pixels = 640
    height: Pixels = 480
    rate_hz: float = Field(default=30, ge=1, le=240)


CameraSpec = Annotated[TwinCameraSpec | VideoCameraSpec | V4l2CameraSpec, Field(discriminator="driver")]


class RigSpec(Settings):
    format_version: FormatVersion = 1
    arm: TwinArmSpec
    cameras: dict[str, CameraSpec] = Field(min_length=1, max_length=8)
    inference_delay_s: float = Field(default=0.1, ge=0, le=10)
    """What one call of the policy costs in simulated time."""

    @model_validator(mode="after")
    def _names_suit_topics(self) -> "RigSpec":
        for name in self.cameras:
            if not _TOPIC_WORD.fullmatch(name) or len(name) > 40:
                message = f"{name!r} cannot name a ROS topic; use a short name such as left or wrist_2."
                raise MistakeError(message, "cameras", name)
        return self

    @property
    def is_live(self) -> bool:
        """Whether some device runs on real time, which the simulation must then follow."""
        return any(camera.driver == "v4l2" for camera in self.cameras.values())

    @property
    def calibration(self) -> dict[str, Calibration]:
        return {name: camera.calibration for name, camera in self.cameras.items() if camera.driver == "twin"}


SIM_RIG = RigSpec(
    arm=TwinArmSpec(driver="twin"),
    cameras={
        "left": TwinCameraSpec(driver="twin", position_m=(0.62, 0.42, 0.42)),
        "right": TwinCameraSpec(driver="twin", position_m=(0.62, -0.42, 0.42)),
    },
)


def load_rig(name: str) -> RigSpec:
    """The rig that `--rig` names: `sim`, or a rig file, whose paths become absolute."""
    if name == "sim":
        return SIM_RIG
    path = Path(name)
    if not path.is_file():
        raise InputError(f"There is no rig {name!r}; give sim, or the path of a rig file.")
    rig = load_settings(RigSpec, path)
    cameras = dict(rig.cameras)
    for camera_name, camera in rig.cameras.items():
        if camera.driver != "twin":
            device = path.absolute().parent / os.path.expanduser(camera.path)  # noqa: PTH111 (Path's raises)
            if not device.exists():
                raise InputError(
                    f"{path}: camera {camera_name!r} reads {device}, which is missing; fix its path."
                )
            cameras[camera_name] = camera.model_copy(update={"path": device})
    return rig.model_copy(update={"cameras": cameras})
