"""An emulated RealSense that streams the simulator's images through librealsense's software device."""

import math
import threading
import time
from collections import deque
from contextlib import closing
from typing import Any

import cv2
import numpy as np
import pyrealsense2 as rs

from robot_stack.core.clock import NS_PER_S, Clock, beats
from robot_stack.core.types import Depth, Image
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.realsense.flicker import flickers, ripple
from robot_stack.drivers.realsense.spec import RealSenseSpec
from robot_stack.robot.calibration import AnyCalibration, Calibration, Intrinsics, WristCalibration
from robot_stack.robot.config.emulation import EmulatedCamera
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.sim_state import SimHandle, SimState

_SOFTWARE_ONLY = '{"dds": false, "device-mask": 256}'
"""Context settings that hide all real cameras."""
_BUMP_RAD = (0.02, 0.035, 0.0)
"""A bump turns the camera by this rotation vector, in its own frame."""
_COUNTER_WRAP_MS = 2**32 / 1000
_USB_2_RATE_HZ = 15
_CLOSE_TIMEOUT_S = 5.0
_LAMP_PULSE = 0.5
"""The room's light swings by this share of its mean."""
_COMMON_OPTIONS = {
    "enable_auto_exposure": (0, 1, 1),
    "enable_auto_white_balance": (0, 1, 1),
    "white_balance": (2800, 6500, 4600),
}
_OPTIONS = {  # Each as its minimum, maximum and default.
    "D435": {
        **_COMMON_OPTIONS,
        "exposure": (1, 10000, 156),
        "gain": (0, 128, 64),
        "auto_exposure_priority": (0, 1, 1),
        "power_line_frequency": (0, 3, 3),
    },
    "D405": {**_COMMON_OPTIONS, "exposure": (1, 165000, 33000), "gain": (16, 248, 16)},
}


class _BusyContext(rs.context):  # type: ignore[misc]
    """It lists one camera, which fails as one does while another process has its USB interface."""

    def query_devices(self) -> "_BusyContext":
        return self

    def size(self) -> int:
        return 1

    def __getitem__(self, index: int) -> Any:
        raise RuntimeError("failed to set power state")


class _SoftwareDevice:
    """A librealsense software device, in a context of its own."""

    def __init__(self, spec: RealSenseSpec, emulated: EmulatedCamera, optics: Intrinsics) -> None:
        self.context, self._device = rs.context(_SOFTWARE_ONLY), rs.software_device()
        self._calibration = optics
        self._rate_hz = min(spec.rate_hz, _USB_2_RATE_HZ) if emulated.usb == "2.1" else spec.rate_hz
        self.unit_m = 0.0001 if emulated.model == "D405" else 0.001
        self._device.register_info(rs.camera_info.name, f"Emulated RealSense {emulated.model}")
        self._device.register_info(rs.camera_info.serial_number, spec.serial)
        self._device.register_info(rs.camera_info.usb_type_descriptor, emulated.usb)

        stereo = self._device.add_sensor("Stereo Module")
        stereo.add_read_only_option(rs.option.depth_units, self.unit_m)
        self.colour_sensor = stereo if emulated.model == "D405" else self._device.add_sensor("RGB Camera")
        for name, (low, high, default) in _OPTIONS[emulated.model].items():
            allowed = rs.option_range()
            allowed.min, allowed.max, allowed.default, allowed.step = low, high, default, 1
            self.colour_sensor.add_option(getattr(rs.option, name), allowed)
        self._depth = stereo, self._add_stream(stereo, rs.stream.depth, rs.format.z16, 2)
        self._colour = (
            self.colour_sensor,
            self._add_stream(self.colour_sensor, rs.stream.color, rs.format.rgb8, 3),
        )
        identity = rs.extrinsics()
        identity.rotation, identity.translation = np.eye(3).ravel().tolist(), [0.0] * 3
        self._depth[1].register_extrinsics_to(self._colour[1], identity)
        self._device.create_matcher(rs.matchers.default)

        # librealsense lists the device only while its arrival event is referenced.
        arrivals: list[Any] = []
        self._arrivals = arrivals
        self.context.set_devices_changed_callback(lambda change: arrivals.append(change.get_new_devices()))
        self._device.add_to(self.context)

    def push(self, image: Image, depth: Depth | None, number: int, stamp_ms: float, clock: str) -> None:
        for (sensor, profile), pixels in ((self._depth, depth), (self._colour, image)):
            if pixels is not None:
                frame = rs.software_video_frame()
                frame.bpp = pixels[0, 0].nbytes
                frame.stride, frame.pixels = pixels[0].nbytes, pixels
                frame.timestamp, frame.domain = stamp_ms, getattr(rs.timestamp_domain, clock)
                frame.frame_number, frame.profile = number, profile.as_video_stream_profile()
                frame.depth_units = self.unit_m
                sensor.on_video_frame(frame)

    def _add_stream(self, sensor: Any, kind: Any, pixels: Any, size: int) -> Any:
        calibration, intrinsics, stream = self._calibration, rs.intrinsics(), rs.video_stream()
        intrinsics.width, intrinsics.height = calibration.width, calibration.height
        intrinsics.model = rs.distortion.inverse_brown_conrady
        intrinsics.fx, intrinsics.fy = calibration.fx, calibration.fy
        intrinsics.ppx, intrinsics.ppy = calibration.cx, calibration.cy
        stream.type, stream.fmt, stream.bpp, stream.index, stream.uid = kind, pixels, size, 0, int(kind)
        stream.width, stream.height = calibration.width, calibration.height
        stream.fps, stream.intrinsics = self._rate_hz, intrinsics
        return sensor.add_video_stream(stream)


class EmulatedRealSense:
    def __init__(self, name: str, spec: RealSenseSpec, rig: RigSpec, sim: SimHandle, clock: Clock) -> None:
        self._clock, self._start_ns = clock, clock.now_ns()
        assert rig.emulation is not None
        self._name, self._spec, self._rig, self._sim = name, spec, rig, sim
        self._emulated, self._optics = rig.emulation.camera(name), rig.emulated_calibration(name)
        busy = [each for each in rig.emulation.faults if (each.kind, each.camera) == ("camera_busy", name)]
        self._busy_s = max((each.for_s or math.inf for each in busy), default=math.inf)
        self.device: _SoftwareDevice | None = None
        self._number = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._stream_frames, daemon=True)
        self._thread.start()

    def connect(self) -> Any:
        """Returns a new `rs.context`. Frame numbers restart, as they do when a camera is plugged in."""
        if self._sim.state().has("camera_unplugged", self._name):
            return rs.context(_SOFTWARE_ONLY)
        if self._is_busy():
            return _BusyContext(_SOFTWARE_ONLY)
        self.device, self._number = _SoftwareDevice(self._spec, self._emulated, self._optics), 0
        return self.device.context

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _is_busy(self) -> bool:
        """A node hears nothing of the simulator while it opens its camera, so the fault is timed here too."""
        state = self._sim.state()
        unheard_s = (self._clock.now_ns() - max(state.stamp_ns, self._start_ns)) / NS_PER_S
        return state.has("camera_busy", self._name) and unheard_s < self._busy_s

    def _stream_frames(self) -> None:
        """Renders frames that show the simulator as it was `latency_s` before their timestamps."""
        delayed: deque[SimState] = deque(maxlen=1 + math.ceil(self._emulated.latency_s * self._spec.rate_hz))
        with closing(Renderer(self._optics, self._rig.simulated_arm)) as renderer:
            for _ in beats(self._clock, self._spec.rate_hz):
                if self._closing.is_set():
                    break
                delayed.append(state := self._sim.state())
                renderer.calibration = self._viewpoint(state)
                self._send_frame(renderer, state, delayed[0])

    def _send_frame(self, renderer: Renderer, state: SimState, delayed_state: SimState) -> None:
        if state.has("camera_unplugged", self._name):
            self.device = None
        if (device := self.device) is None or state.has("camera_stalled", self._name):
            return
        clock = self._emulated.clock
        age_s = (self._clock.now_ns() - delayed_state.stamp_ns) / NS_PER_S - self._emulated.latency_s
        stamp_ms = 1000 * ((time.monotonic() if clock == "hardware_clock" else time.time()) - age_s)
        stamp_ms -= _COUNTER_WRAP_MS * state.has("camera_clock_jump", self._name)
        depth = None
        if self._spec.depth:
            image, depth_m = renderer.draw_with_depth(delayed_state.snapshot)
            counts = np.rint(depth_m / device.unit_m)
            depth = np.where(counts < 2**16, counts, 0).astype(np.uint16)
        else:
            image = renderer.draw(delayed_state.snapshot)
        self._number += 1
        device.push(self._under_lamps(image, delayed_state), depth, self._number, stamp_ms, clock)

    def _under_lamps(self, image: Image, state: SimState) -> Image:
        """The room has lamps on the camera's `mains_hz`. Without that key, its light is steady."""
        mains_hz, exposure_ms = self._spec.mains_hz, self._spec.exposure_ms
        if not mains_hz or self._spec.auto_exposure or not flickers(exposure_ms, mains_hz):
            return image
        pulse = math.cos(math.tau * 2 * mains_hz * state.stamp_ns / NS_PER_S)
        gain = 1 + _LAMP_PULSE * ripple(exposure_ms, mains_hz) * pulse
        return np.asarray(cv2.convertScaleAbs(image, alpha=gain))

    def _viewpoint(self, state: SimState) -> AnyCalibration:
        names, name = list(self._rig.cameras), self._name
        if state.has("cameras_swapped"):
            name = names[names.index(name) - 1]
        place = self._rig.emulated_calibration(name, state.positions.get(name))
        bump = np.eye(4)
        if state.has("camera_bumped", self._name):
            bump[:3, :3] = cv2.Rodrigues(np.array(_BUMP_RAD))[0]
        if isinstance(place, WristCalibration):
            return WristCalibration.of(self._optics, place.camera_to_flange @ bump)
        return Calibration.of(self._optics, place.camera_to_base @ bump)
