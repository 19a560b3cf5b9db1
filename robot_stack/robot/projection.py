"""Projects between a calibrated camera's pixels and the arm's base frame."""

import cv2
import numpy as np

from robot_stack.core.types import Floats
from robot_stack.robot.calibration import Calibration, Intrinsics

_MIN_DEPTH_M = 1e-3
_CONVERGED = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 200, 1e-4)
_RAY_ERROR_PX = 0.05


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
    flat = np.asarray(pixels, np.float64).reshape(-1, 1, 2)
    if any(optics.distortion):  # OpenCV's default of five iterations leaves a wide lens's corners far out.
        lens = np.array(optics.distortion)
        flat = np.asarray(cv2.undistortImagePoints(flat, optics.matrix, lens, None, _CONVERGED), np.float64)
    ideal = (flat.reshape(-1, 2) - (optics.cx, optics.cy)) / (optics.fx, optics.fy)
    return np.column_stack([ideal, np.ones(len(ideal))])


def folds_back(optics: Intrinsics) -> bool:
    """Whether the lens model turns round inside the image, which leaves the pixels beyond without a ray."""
    across, down = np.meshgrid(np.linspace(0, optics.width - 1, 17), np.linspace(0, optics.height - 1, 17))
    pixels = np.column_stack([across.ravel(), down.ravel()])
    found = rays(optics, pixels)
    if not np.abs(to_pixels(optics, found) - pixels).max() < _RAY_ERROR_PX:
        return True
    outwards = (found * (share, share, 1) for share in np.linspace(0, 1, 65))
    radii = [np.linalg.norm(to_pixels(optics, each) - (optics.cx, optics.cy), axis=1) for each in outwards]
    return bool((np.diff(radii, axis=0) < 0).any())
