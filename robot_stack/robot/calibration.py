"""What is known of a camera's optics and place."""

import math

import numpy as np

from robot_stack.core.records import Record
from robot_stack.core.types import Floats

Point = tuple[float, float, float]


class Intrinsics(Record):
    """A camera's optics. Its axes are OpenCV's: x right, y down, z ahead."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0,) * 5
    """OpenCV's coefficients: five for ROS's `plumb_bob`, eight for its `rational_polynomial`."""

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def distortion_model(self) -> str:
        return "plumb_bob" if len(self.distortion) == 5 else "rational_polynomial"


class Calibration(Intrinsics):
    """A camera's optics and its place."""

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
