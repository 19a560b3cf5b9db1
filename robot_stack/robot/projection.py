"""Between a calibrated camera's pixels and the arm's base frame."""

import cv2
import numpy as np

from robot_stack.core.types import Floats
from robot_stack.robot.calibration import Calibration, Intrinsics


def project(calibration: Calibration, points_m: Floats) -> tuple[Floats, Floats]:
    """(n, 3) points become (n, 2) pixels, and n distances along the camera's axis."""
    frame = np.array(calibration.camera_to_base)
    seen = (points_m - frame[:3, 3]) @ frame[:3, :3]
    flat = seen[:, :2] / np.where(seen[:, 2:] == 0, 1, seen[:, 2:])
    if any(calibration.distortion):
        flat = _distorted(flat, calibration.distortion)
    return flat * (calibration.fx, calibration.fy) + (calibration.cx, calibration.cy), seen[:, 2]


def rays(optics: Intrinsics, pixels: Floats) -> Floats:
    """(n, 3): where each pixel looks in the camera's frame, at a distance of 1 along its axis."""
    flat = cv2.undistortPoints(pixels.reshape(-1, 1, 2), optics.matrix, np.array(optics.distortion))
    return np.column_stack([flat.reshape(-1, 2), np.ones(len(flat))])


def _distorted(flat: Floats, coefficients: tuple[float, ...]) -> Floats:
    """OpenCV's model. Its own function also works out a Jacobian, which is too slow for every pixel."""
    k1, k2, p1, p2, k3, k4, k5, k6 = (*coefficients, *[0.0] * 8)[:8]
    x, y = flat.T
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    across = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    return np.column_stack([across, y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y])
