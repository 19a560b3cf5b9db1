"""Projects between a calibrated camera's pixels and the arm's base frame."""

import cv2
import numpy as np

from robot_stack.core.types import Floats
from robot_stack.robot.calibration import Calibration, Intrinsics

_MIN_DEPTH_M = 1e-3


def project(calibration: Calibration, points_m: Floats) -> tuple[Floats, Floats]:
    """Takes (n, 3) points in the base frame. Gives their (n, 2) pixels, and their depths along the axis."""
    frame = np.array(calibration.camera_to_base)
    in_camera = (points_m - frame[:3, 3]) @ frame[:3, :3]
    return to_pixels(calibration, in_camera), in_camera[:, 2]


def at_height(calibration: Calibration, pixel: Floats, height_m: float) -> Floats:
    """The point in the base frame where a pixel's viewing ray meets the level plane at this height."""
    frame = np.array(calibration.camera_to_base)
    origin, ray = frame[:3, 3], frame[:3, :3] @ rays(calibration, pixel)[0]
    return np.asarray(origin + ray * (height_m - origin[2]) / ray[2])


def to_pixels(optics: Intrinsics, points_m: Floats) -> Floats:
    """Projects (n, 3) points in the camera's frame to (n, 2) pixels, with OpenCV's lens distortion model.

    `cv2.projectPoints` gives the same pixels, but is too slow for whole images, as it also gives a Jacobian.
    """
    x, y = points_m[:, :2].T / np.maximum(points_m[:, 2], _MIN_DEPTH_M)
    if any(optics.distortion):
        k1, k2, p1, p2, k3, k4, k5, k6 = (*optics.distortion, *[0.0] * 8)[:8]
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        tangential = 2 * p1 * x * y + p2 * (r2 + 2 * x * x), 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        x, y = x * radial + tangential[0], y * radial + tangential[1]
    return np.column_stack([optics.fx * x + optics.cx, optics.fy * y + optics.cy])


def rays(optics: Intrinsics, pixels: Floats) -> Floats:
    """(n, 3): each pixel's viewing ray in the camera's frame, scaled to a depth of 1."""
    flat = cv2.undistortPoints(pixels.reshape(-1, 1, 2), optics.matrix, np.array(optics.distortion))
    return np.column_stack([flat.reshape(-1, 2), np.ones(len(flat))])
