"""Measures a camera's latency, from a board that the arm waves in front of it, or waves it over."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.types import Floats, Integers
from robot_stack.robot.calibration import AnyCalibration, WristCalibration, holder_frames
from robot_stack.robot.projection import to_pixels
from robot_stack.vision.calibration.boards import BoardDetection
from robot_stack.vision.calibration.geometry import Corners, locate, mean_frame, rms, to_frame

MAX_LATENCY_S = 0.5
MIN_FRAMES = 20

_STEP_S = 0.01
_MAX_FRAMES = 300
_MIN_MOTION_M = 0.01
_MIN_ERROR_RATIO = 1.5
"""Every latency at least `_DISTANT_S` from the best one must fit this many times worse."""
_DISTANT_S = 0.2
_MAX_RESIDUAL_M = 0.015
_ROBUST_PX = 2.0
_TimedDetections = Sequence[tuple[int, BoardDetection]]


@dataclass(frozen=True)
class LatencyFit:
    latency_s: float
    """How much later a frame's stamp is than the arm's stamp of the same moment. It may be negative."""
    residual_px: float
    frames: int


def fit_latency(
    calibration: AnyCalibration,
    stamps_ns: Sequence[int] | Integers,
    flanges: Floats,
    detections: _TimedDetections,
) -> LatencyFit:
    """`stamps_ns` are those of the 4x4 `flanges`. `detections` pairs each frame's stamp with its board."""
    if len(stamps_ns) != len(flanges):
        raise InputError(f"There are {len(stamps_ns)} stamps for {len(flanges)} states; give one for each.")
    stamps, firsts = np.unique(np.asarray(stamps_ns, np.int64), return_index=True)
    # Keep frames that have arm states at every latency tried, so that all latencies use the same frames.
    reach_ns = MAX_LATENCY_S * NS_PER_S
    usable = [
        (stamp, detection)
        for stamp, detection in detections
        if len(stamps) and min(stamp - stamps[0], stamps[-1] - stamp) >= reach_ns
    ]
    if len(usable) < MIN_FRAMES:
        raise RobotStackError(
            f"The board was seen in {len(usable)} frame(s) while the arm reported, and a fit needs "
            f"{MIN_FRAMES}; wave it for 10 s, facing the camera and slowly enough not to blur."
        )
    usable = usable[:: -(-len(usable) // _MAX_FRAMES)]
    motion = _BoardMotion(calibration, stamps, np.asarray(flanges)[firsts], usable)
    start_s = _search(motion)
    grip = motion.grip(start_s)

    def errors_px(parameters: Floats) -> Floats:
        boards = motion.holders(start_s + parameters[6]) @ grip @ to_frame(parameters[:6])
        return np.ravel(to_pixels(calibration, motion.corners.placed(boards)) - motion.corners.pixels)

    fit = least_squares(
        errors_px, np.zeros(7), x_scale="jac", loss="soft_l1", f_scale=_ROBUST_PX, max_nfev=50
    )
    return LatencyFit(float(start_s + fit.x[6]), rms(fit.fun.reshape(-1, 2)), len(usable))


class _BoardMotion:
    """The board's motion as the camera saw it, and that of what holds it, both in the camera's frame."""

    def __init__(
        self, camera: AnyCalibration, stamps: Integers, flanges: Floats, detections: _TimedDetections
    ) -> None:
        self._arm_s = (stamps - stamps[0]) / NS_PER_S
        self._frames_s = np.array([stamp - stamps[0] for stamp, _ in detections]) / NS_PER_S
        holders = holder_frames(flanges, on_wrist=isinstance(camera, WristCalibration))
        self._entries = (np.linalg.inv(camera.frame) @ holders).reshape(-1, 16).T.copy()
        self._seen = np.array([locate(camera, detection) for _, detection in detections])
        self.corners = Corners([detection for _, detection in detections])
        self._seen_m = self.corners.placed(self._seen)
        still = np.broadcast_to(self._seen.mean(axis=0), self._seen.shape)
        self.travel_m = rms(self._seen_m - self.corners.placed(still))  # From the corners' mean places.

    def holders(self, latency_s: float) -> Floats:
        """The holder's pose at each frame. It turns so little between states that matrices interpolate."""
        entries = [np.interp(self._frames_s - latency_s, self._arm_s, each) for each in self._entries]
        return np.transpose(entries).reshape(-1, 4, 4)

    def grip(self, latency_s: float) -> Floats:
        """The board's frame in its holder's."""
        return mean_frame(np.linalg.inv(self.holders(latency_s)) @ self._seen)

    def misfit_m(self, latency_s: float) -> float:
        predicted = self.corners.placed(self.holders(latency_s) @ self.grip(latency_s))
        errors = self.corners.rms_by_view(predicted - self._seen_m)
        return float(np.minimum(errors, np.quantile(errors, 0.9)).mean())  # A few frames may be far out.


def _search(motion: _BoardMotion) -> float:
    if motion.travel_m < _MIN_MOTION_M:
        raise RobotStackError("The board hardly moved; swing it 10 cm or more across the image and back.")
    latencies_s = np.arange(-MAX_LATENCY_S, MAX_LATENCY_S + _STEP_S / 2, _STEP_S)
    misfits_m = np.array([motion.misfit_m(latency_s) for latency_s in latencies_s])
    best = int(misfits_m.argmin())
    rivals_m = misfits_m[np.abs(latencies_s - latencies_s[best]) >= _DISTANT_S]
    if best in (0, len(latencies_s) - 1) or rivals_m.min() < _MIN_ERROR_RATIO * misfits_m[best]:
        raise RobotStackError(
            f"No latency within {MAX_LATENCY_S} s fits clearly best; swing the board to and fro about once "
            "in 2 s, and check that the camera and the arm stamp by one clock."
        )
    if misfits_m[best] > _MAX_RESIDUAL_M:
        raise RobotStackError(
            f"At the best latency the camera and the arm still disagree by {misfits_m[best] * 1000:.0f} mm; "
            "hold the board firmly, and repeat the hand-eye calibration."
        )
    return float(latencies_s[best])
