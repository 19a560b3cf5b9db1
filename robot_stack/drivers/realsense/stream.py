"""One connection to a RealSense, from its start to its stall."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyrealsense2 as rs

from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Depth, Image
from robot_stack.drivers.realsense.devices import choose_modes, find_device, fix_exposure
from robot_stack.drivers.realsense.spec import RealSenseSpec
from robot_stack.drivers.realsense.stamps import Stamper
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.messages import FrameClock

_STOP_TIMEOUT_S = 2.0


@dataclass(frozen=True)
class Shot:
    """Its arrays own their data. A camera has only 16 buffers, and stalls once they are all referred to."""

    stamp_ns: int
    number: int
    clock: FrameClock
    image: Image
    depth: Depth | None


class Stream:
    def __init__(self, context: Any, spec: RealSenseSpec, stamper: Stamper) -> None:
        self._stamper, self._stopped = stamper, False
        self._align = rs.align(rs.stream.color) if spec.depth else None
        self._pipeline = rs.pipeline(context)
        try:
            self.device = find_device(context, spec.serial)
            profile = self._pipeline.start(choose_modes(self.device, spec))
            fix_exposure(self.device, spec)
            optics = profile.get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics()
            depth_sensor = self.device.sensor_of(rs.stream.depth) if spec.depth else None
            self._unit_mm = depth_sensor.get_option(rs.option.depth_units) * 1000 if depth_sensor else 1.0
        except BaseException as error:
            self.stop()
            if isinstance(error, RuntimeError):
                raise RobotStackError(
                    f"The camera {spec.serial} does not start ({error}); close other programs that use it, "
                    "or plug it in again."
                ) from None
            raise
        # The colour sensor's "inverse Brown-Conrady" projects as OpenCV's model does, to 0.02 px.
        self.intrinsics = Intrinsics(
            width=optics.width,
            height=optics.height,
            fx=optics.fx,
            fy=optics.fy,
            cx=optics.ppx,
            cy=optics.ppy,
            distortion=tuple(optics.coeffs),
        )

    def read(self, timeout_s: float) -> Shot | None:
        """None if nothing comes in time, or only half of a pair does."""
        try:
            found, frames = self._pipeline.try_wait_for_frames(round(timeout_s * 1000))
            colour = frames.get_color_frame() if found else None
            if not colour:
                return None
            clock = cast(FrameClock, colour.get_frame_timestamp_domain().name)
            stamp_ns = self._stamper.stamp(colour.get_timestamp(), clock)
            image = np.array(colour.get_data(), np.uint8)
            depth = None
            if self._align is not None:
                if not frames.get_depth_frame():
                    return None
                depth = self._in_mm(np.asarray(self._align.process(frames).get_depth_frame().get_data()))
            return Shot(stamp_ns, colour.get_frame_number(), clock, image, depth)
        except RuntimeError:  # It was unplugged, which its owner learns from the silence.
            return None

    def stop(self) -> None:
        """Stopping a stuck camera can hang for ever, and stopping one twice raises."""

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
