"""A RealSense made of librealsense's own software device, which shows images of the simulator."""

import math
import threading
import time
from collections import deque
from contextlib import closing
from typing import Any

import numpy as np
import pyrealsense2 as rs

from robot_stack.core.clock import NS_PER_S, Clock, beats
from robot_stack.core.types import Depth, Image
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.realsense.spec import RealSenseSpec
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.config.emulation import EmulatedCamera, EmulationSpec
from robot_stack.robot.sim_state import SimHandle, SimState

_SOFTWARE_ONLY = '{"dds": false, "device-mask": 256}'
"""No camera on USB is even listed."""
_BUMP_M = (0.02, 0.02, 0.0)
_COUNTER_WRAP_MS = 2**32 / 1000
_USB_2_RATE_HZ = 15
_CLOSE_TIMEOUT_S = 5.0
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
    },
    "D405": {**_COMMON_OPTIONS, "exposure": (1, 165000, 33000), "gain": (16, 248, 16)},
}


class _Plugged:
    """The software device in one context."""

    def __init__(self, spec: RealSenseSpec, place: EmulatedCamera) -> None:
        self.context, self._device = rs.context(_SOFTWARE_ONLY), rs.software_device()
        self._optics = place.calibration_at(spec.width, spec.height)
        self._rate_hz = min(spec.rate_hz, _USB_2_RATE_HZ) if place.usb == "2.1" else spec.rate_hz
        self.unit_m = 0.0001 if place.model == "D405" else 0.001
        self._device.register_info(rs.camera_info.name, f"Emulated RealSense {place.model}")
        self._device.register_info(rs.camera_info.serial_number, spec.serial)
        self._device.register_info(rs.camera_info.usb_type_descriptor, place.usb)

        stereo = self._device.add_sensor("Stereo Module")
        stereo.add_read_only_option(rs.option.depth_units, self.unit_m)
        self.colour_sensor = stereo if place.model == "D405" else self._device.add_sensor("RGB Camera")
        for name, (low, high, default) in _OPTIONS[place.model].items():
            allowed = rs.option_range()
            allowed.min, allowed.max, allowed.default, allowed.step = low, high, default, 1
            self.colour_sensor.add_option(getattr(rs.option, name), allowed)
        self._depth = stereo, self._add_stream(stereo, rs.stream.depth, rs.format.z16, 2)
        self._colour = (
            self.colour_sensor,
            self._add_stream(self.colour_sensor, rs.stream.color, rs.format.rgb8, 3),
        )
        same_place = rs.extrinsics()
        same_place.rotation, same_place.translation = np.eye(3).ravel().tolist(), [0.0] * 3
        self._depth[1].register_extrinsics_to(self._colour[1], same_place)
        self._device.create_matcher(rs.matchers.default)

        # The device is listed only while the news of its arrival is kept.
        news: list[Any] = []
        self._news = news
        self.context.set_devices_changed_callback(lambda change: news.append(change.get_new_devices()))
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
        ours, optics, stream = self._optics, rs.intrinsics(), rs.video_stream()
        optics.width, optics.height, optics.model = (
            ours.width,
            ours.height,
            rs.distortion.inverse_brown_conrady,
        )
        optics.fx, optics.fy, optics.ppx, optics.ppy = ours.fx, ours.fy, ours.cx, ours.cy
        stream.type, stream.fmt, stream.bpp, stream.index, stream.uid = kind, pixels, size, 0, int(kind)
        stream.width, stream.height, stream.fps, stream.intrinsics = (
            ours.width,
            ours.height,
            self._rate_hz,
            optics,
        )
        return sensor.add_video_stream(stream)


class EmulatedRealSense:
    def __init__(
        self, name: str, spec: RealSenseSpec, emulation: EmulationSpec, world: SimHandle, clock: Clock
    ) -> None:
        self._clock = clock
        self._name, self._spec, self._emulation, self._world = name, spec, emulation, world
        self._place = emulation.cameras[name]
        self.plugged: _Plugged | None = None
        self._number = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._film, daemon=True)
        self._thread.start()

    def connect(self) -> Any:
        """A new context. As after plugging a camera in, its frames are counted from the start."""
        if self._world.state().has("camera_unplugged", self._name):
            return rs.context(_SOFTWARE_ONLY)
        self.plugged, self._number = _Plugged(self._spec, self._place), 0
        return self.plugged.context

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _film(self) -> None:
        """Each frame shows the simulator as it was `latency_s` before its timestamp."""
        delayed: deque[SimState] = deque(maxlen=1 + math.ceil(self._place.latency_s * self._spec.rate_hz))
        while not self._closing.is_set():
            viewpoint = self._viewpoint(self._world.state())
            with closing(Renderer(viewpoint)) as renderer:
                for _ in beats(self._clock, self._spec.rate_hz):
                    world = self._world.state()
                    if self._closing.is_set() or self._viewpoint(world) != viewpoint:
                        break
                    delayed.append(world)
                    self._shoot(renderer, world, delayed[0])

    def _shoot(self, renderer: Renderer, world: SimState, shown: SimState) -> None:
        if world.has("camera_unplugged", self._name):
            self.plugged = None
        if (plugged := self.plugged) is None or world.has("camera_stalled", self._name):
            return
        clock = self._place.clock
        age_s = (self._clock.now_ns() - shown.stamp_ns) / NS_PER_S - self._place.latency_s
        stamp_ms = 1000 * ((time.monotonic() if clock == "hardware_clock" else time.time()) - age_s)
        stamp_ms -= _COUNTER_WRAP_MS * world.has("camera_clock_jump", self._name)
        depth = None
        if self._spec.depth:
            image, depth_m = renderer.draw_with_depth(shown.snapshot)
            counts = np.rint(depth_m / plugged.unit_m)
            depth = np.where(counts < 2**16, counts, 0).astype(np.uint16)
        else:
            image = renderer.draw(shown.snapshot)
        self._number += 1
        plugged.push(image, depth, self._number, stamp_ms, clock)

    def _viewpoint(self, world: SimState) -> Calibration:
        names, place = list(self._emulation.cameras), self._place
        if world.has("cameras_swapped"):
            place = self._emulation.cameras[names[names.index(self._name) - 1]]
        if world.has("camera_bumped", self._name):
            place = place.model_copy(update={"aim_m": tuple(np.add(place.aim_m, _BUMP_M).tolist())})
        return place.calibration_at(self._spec.width, self._spec.height)
