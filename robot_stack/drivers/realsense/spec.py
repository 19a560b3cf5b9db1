"""The rig file's keys for a RealSense camera."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from robot_stack.core.config import ConfigError
from robot_stack.drivers.realsense.flicker import MAINS_HZ, steady_exposure_ms
from robot_stack.robot.config.camera import DeviceCameraSpec
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.protocols import Camera


def _known_mains(mains_hz: int) -> int:
    if mains_hz not in MAINS_HZ:
        raise ValueError(f"mains_hz is {mains_hz}; give 50 or 60, the frequency of your mains power.")
    return mains_hz


def _default_exposure_ms(keys: dict[str, Any]) -> float:
    """15 ms flickers. A rig with no `mains_hz` keeps it, so that its images keep their brightness."""
    if (mains_hz := keys.get("mains_hz")) and (rate_hz := keys.get("rate_hz")):
        return steady_exposure_ms(mains_hz, rate_hz)
    return 15


class RealSenseSpec(DeviceCameraSpec):
    extras = ("hardware",)
    has_emulator = True
    exposure_setting = "exposure_ms or gain"
    serial: str = Field(min_length=1, max_length=40)
    rate_hz: int = Field(default=30, ge=5, le=120)
    depth: bool = False
    auto_exposure: bool = False
    mains_hz: Annotated[int, AfterValidator(_known_mains)] | None = None
    exposure_ms: float = Field(default_factory=_default_exposure_ms, ge=0.1, le=200)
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

    @property
    def knows_intrinsics(self) -> bool:
        return True

    @property
    def has_depth(self) -> bool:
        return self.depth

    def open(self, name: str, context: DeviceContext) -> Camera:
        from robot_stack.drivers.realsense import devices
        from robot_stack.drivers.realsense.camera import RealSenseCamera

        connect: devices.Connect = devices.usb_context
        if context.rig.emulation:
            from robot_stack.drivers.emulated.realsense import EmulatedRealSense

            connect = context.keep(
                EmulatedRealSense(name, self, context.rig, context.sim, context.clock)
            ).connect
        return context.keep(RealSenseCamera(self, connect, context.clock))
