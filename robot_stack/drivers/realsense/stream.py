"""One connection to a RealSense: a pipeline that runs until it is stopped or the camera stalls."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyrealsense2 as rs

from robot_stack.core.types import Depth, Image
from robot_stack.drivers.realsense.devices import CameraBusyError, apply_settings, choose_modes, find_device
from robot_stack.drivers.realsense.spec import RealSenseSpec
from robot_stack.drivers.realsense.stamps import TimestampMapper
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.messages import FrameClock

_STOP_TIMEOUT_S = 2.0


@dataclass(frozen=True)
class RawFrame:
    """A frame before encoding. Its arrays are copies, as a camera stalls once its 16 buffers are all held."""

    stamp_ns: int
    number: int
    clock: FrameClock
    image: Image
    depth: Depth | None


class Stream:
    def __init__(self, context: Any, spec: RealSenseSpec, timestamps: TimestampMapper) -> None:
        self._timestamps, self._stopped = timestamps, False
        self._align = rs.align(rs.stream.color) if spec.depth else None
        self._pipeline = rs.pipeline(context)
        try:
            self.device = find_device(context, spec.serial)
            profile = self._pipeline.start(choose_modes(self.device, spec))
            apply_settings(self.device, spec)
            intrinsics = profile.get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics()
            depth_sensor = self.device.sensor_of(rs.stream.depth) if spec.depth else None
            self._unit_mm = depth_sensor.get_option(rs.option.depth_units) * 1000 if depth_sensor else 1.0
        except BaseException as error:
            self.stop()
            if isinstance(error, RuntimeError):
                raise CameraBusyError(
                    f"The camera {spec.serial} does not start ({error}); close other programs that use it, "
                    "or plug it in again."
                ) from None
            raise
        # The colour sensor's "inverse Brown-Conrady" projects as OpenCV's model does, to 0.02 px.
        self.intrinsics = Intrinsics(
            width=intrinsics.width,
            height=intrinsics.height,
            fx=intrinsics.fx,
            fy=intrinsics.fy,
            cx=intrinsics.ppx,
            cy=intrinsics.ppy,
            distortion=tuple(intrinsics.coeffs),
        )

    def read(self, timeout_s: float) -> RawFrame | None:
        """Returns the next frame, or None on a timeout or if its colour or wanted depth is missing."""
        try:
            found, frames = self._pipeline.try_wait_for_frames(round(timeout_s * 1000))
            colour = frames.get_color_frame() if found else None
            if not colour:
                return None
            clock = cast(FrameClock, colour.get_frame_timestamp_domain().name)
            stamp_ns = self._timestamps.stamp(colour.get_timestamp(), clock)
            image = np.array(colour.get_data(), np.uint8)
            depth = None
            if self._align is not None:
                if not frames.get_depth_frame():
                    return None
                depth = self._in_mm(np.asarray(self._align.process(frames).get_depth_frame().get_data()))
            return RawFrame(stamp_ns, colour.get_frame_number(), clock, image, depth)
        except RuntimeError:  # The camera was unplugged. The caller sees that as a stall.
            return None

    def stop(self) -> None:
        """Stops the pipeline once, with a timeout. A stuck camera can hang, and a second stop would raise."""

        def stop() -> None:
            with suppress(RuntimeError):
                self._pipeline.stop()

        if not self._stopped:
            self._stopped = True
            stopper = threading.Thread(target=stop, daemon=True)
            stopper.start()
            stopper.join(_STOP_TIMEOUT_S)

    def _in_mm(self, counts: Depth) -> Depth:
        return np.array(np.rint(counts * np.float32(self._unit_mm)).clip(0, 65535), np.uint16)
