"""Finds RealSense cameras, chooses their stream modes and sets their exposure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyrealsense2 as rs

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.drivers.realsense.spec import RealSenseSpec

Connect = Callable[[], Any]
"""Returns an `rs.context` with the cameras that are plugged in now."""

_LISTED_MODES = 8
_LEFT_AT_DEFAULT = (
    "brightness",
    "contrast",
    "gamma",
    "hue",
    "saturation",
    "sharpness",
    "backlight_compensation",
)
_POWER_LINE_CODES = {50: 1, 60: 2}


class CameraBusyError(RobotStackError):
    """librealsense failed in a way that can pass, as when two processes open cameras at the same instant."""


def usb_context() -> Any:
    try:
        return rs.context('{"dds": false}')  # Otherwise a settings file can make it search the network.
    except RuntimeError as error:
        raise RobotStackError(
            f"librealsense cannot reach USB ({error}); in a container, pass /dev in."
        ) from None


@dataclass(frozen=True)
class RealSenseDevice:
    handle: Any
    serial: str
    model: str
    usb: str

    @property
    def is_slow(self) -> bool:
        return self.usb.startswith(("1", "2"))

    def sensor_of(self, stream: Any) -> Any | None:
        """Returns the sensor that provides a stream. On a D405, the stereo module also provides colour."""
        sensors = self.handle.query_sensors()
        return next((each for each in sensors if any(p.stream_type() == stream for p in each.profiles)), None)

    def modes(self, stream: Any, pixels: Any) -> list[tuple[int, int, int]]:
        sensor = self.sensor_of(stream)
        profiles = [
            each
            for each in (sensor.profiles if sensor else ())
            if (each.stream_type(), each.format()) == (stream, pixels)
        ]
        videos = (each.as_video_stream_profile() for each in profiles)
        return sorted({(each.width(), each.height(), each.fps()) for each in videos})


def list_devices(context: Any) -> list[RealSenseDevice]:
    """Leaves out a camera that another process is opening or resetting."""
    return _query(context)[0]


def find_device(context: Any, serial: str) -> RealSenseDevice:
    """Returns the camera with this serial, or raises at once. librealsense would wait 15 s for it."""
    devices, errors = _query(context)
    for device in devices:
        if device.serial == serial:
            return device
    if errors:
        raise CameraBusyError(
            f"The camera {serial} is not among those that answer (librealsense says of one: {errors[0]}); "
            "close other programs that use it, check its serial and the udev rules, or plug it in again."
        )
    present = ", ".join(f"{each.serial} ({each.model})" for each in devices)
    raise RobotStackError(
        f"No RealSense has the serial {serial}; "
        + (f"plug it in, or use one of {present}." if devices else "plug it in, and install its udev rules.")
    )


def _query(context: Any) -> tuple[list[RealSenseDevice], list[RuntimeError]]:
    """The cameras that answer, and the error of each that does not."""
    found, errors, handles = [], [], context.query_devices()
    for index in range(handles.size()):
        try:
            handle = handles[index]
            serial, model, usb = (
                handle.get_info(key) if handle.supports(key) else "unknown"
                for key in (
                    rs.camera_info.serial_number,
                    rs.camera_info.name,
                    rs.camera_info.usb_type_descriptor,
                )
            )
            found.append(RealSenseDevice(handle, serial, model, usb))
        except RuntimeError as error:
            errors.append(error)
    return found, errors


def choose_modes(device: RealSenseDevice, spec: RealSenseSpec) -> Any:
    """Returns the `rs.config` for `spec`. Unlike librealsense, it names the mode that is unavailable."""
    wanted = (spec.width, spec.height, spec.rate_hz)
    fix = (
        "it is on USB 2, so plug it firmly into a USB 3 port with a short USB 3 cable"
        if device.is_slow
        else ""
    )
    colours = device.modes(rs.stream.color, rs.format.rgb8)
    if wanted not in colours:
        nearest = sorted(colours, key=lambda mode: (abs(mode[0] - spec.width), abs(mode[2] - spec.rate_hz)))
        offered = ", ".join(_describe(mode) for mode in nearest[:_LISTED_MODES])
        raise InputError(
            f"The camera {device.serial} offers no {_describe(wanted)}; {fix or f'choose from {offered}'}."
        )
    config = rs.config()
    config.enable_device(device.serial)
    config.enable_stream(rs.stream.color, spec.width, spec.height, rs.format.rgb8, spec.rate_hz)
    if spec.depth:
        depths = [mode for mode in device.modes(rs.stream.depth, rs.format.z16) if mode[2] == spec.rate_hz]
        if not depths:
            raise InputError(
                f"The camera {device.serial} offers no depth at {spec.rate_hz} Hz; "
                f"{fix or 'change its rate_hz'}."
            )
        width, height, _ = min(
            depths, key=lambda mode: abs(mode[0] - spec.width) + abs(mode[1] - spec.height)
        )
        config.enable_stream(rs.stream.depth, width, height, rs.format.z16, spec.rate_hz)
    return config


def _describe(mode: tuple[int, int, int]) -> str:
    return "{}x{} at {} Hz".format(*mode)


def apply_settings(device: RealSenseDevice, spec: RealSenseSpec) -> None:
    """Sets exposure, white balance and image options, as a camera keeps the last program's settings."""
    sensor = device.sensor_of(rs.stream.color)
    assert sensor is not None
    # A colour sensor counts exposure in 100 µs, and a stereo module in µs.
    exposure = spec.exposure_ms * (1000 if sensor.supports(rs.option.depth_units) else 10)
    settings: dict[Any, tuple[str, float | None]] = {
        rs.option.enable_auto_exposure: ("auto_exposure", spec.auto_exposure),
        rs.option.auto_exposure_priority: ("auto_exposure", 0),  # Otherwise dim light lowers the rate.
        rs.option.enable_auto_white_balance: ("white_balance_k", 0),
        rs.option.white_balance: ("white_balance_k", spec.white_balance_k),
    }
    settings |= {getattr(rs.option, name): (name, None) for name in _LEFT_AT_DEFAULT}
    if spec.mains_hz:  # Automatic exposure then chooses times that do not flicker.
        settings[rs.option.power_line_frequency] = ("mains_hz", _POWER_LINE_CODES[spec.mains_hz])
    if not spec.auto_exposure:
        settings |= {rs.option.exposure: ("exposure_ms", exposure), rs.option.gain: ("gain", spec.gain)}
    for option, (key, value) in settings.items():
        if sensor.supports(option):
            allowed = sensor.get_option_range(option)
            value = allowed.default if value is None else value
            if not allowed.min <= value <= allowed.max:
                raise InputError(
                    f"The camera {device.serial} takes {option.name} from {allowed.min:g} to "
                    f"{allowed.max:g}, but its {key} gives {value:g}; change that in the rig file."
                )
            step = allowed.step or 1
            sensor.set_option(option, allowed.min + round((value - allowed.min) / step) * step)
