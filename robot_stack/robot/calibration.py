"""What is known of a camera's optics and place."""

import math

import numpy as np

from robot_stack.core.records import Record

Point = tuple[float, float, float]


class Calibration(Record):
    """A pinhole camera. Its axes are OpenCV's: x right, y down, z ahead."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    camera_to_base: tuple[tuple[float, ...], ...]
    """The camera's frame in the arm's base frame, as a 4x4 matrix."""


def look_at(position_m: Point, aim_m: Point, fov_deg: float, width: int, height: int) -> Calibration:
    """An upright camera with the given vertical field of view."""
    ahead = np.subtract(aim_m, position_m)
    right = np.cross(ahead, (0.0, 0.0, 1.0))
    if not right.any():  # Straight down, with the arm's forward direction at the top.
        right = np.array([0.0, -1.0, 0.0])
    axes = np.column_stack([right, np.cross(ahead, right), ahead])
    frame = np.eye(4)
    frame[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    frame[:3, 3] = position_m
    focal = height / 2 / math.tan(math.radians(fov_deg) / 2)
    return Calibration(
        width=width,
        height=height,
        fx=focal,
        fy=focal,
        cx=(width - 1) / 2,
        cy=(height - 1) / 2,
        camera_to_base=tuple(map(tuple, frame.tolist())),
    )
