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
    def optics(self) -> "Intrinsics":
        """These fields alone, without the place that a subclass adds."""
        return Intrinsics(**{name: getattr(self, name) for name in Intrinsics.model_fields})

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def distortion_model(self) -> str:
        return "plumb_bob" if len(self.distortion) == 5 else "rational_polynomial"


Matrix = tuple[tuple[float, ...], ...]


class Calibration(Intrinsics):
    """The optics and the place of a camera that stands still."""

    camera_to_base: Matrix
    """The camera's frame in the arm's base frame, as a 4x4 matrix."""

    @classmethod
    def of(cls, optics: Intrinsics, frame: Floats) -> "Calibration":
        return cls(**optics.optics.model_dump(), camera_to_base=frame.tolist())

    @property
    def frame(self) -> Matrix:
        """The camera's frame in that of what it is fixed to."""
        return self.camera_to_base

    def at(self, flange: Floats) -> "Calibration":
        """Where the camera is while the flange has this 4x4 pose."""
        return self


class WristCalibration(Intrinsics):
    """The optics and the place of a camera on the gripper.

    It is not a `Calibration`, as it has no one place in the base frame. `at` gives one for a pose of the arm.
    """

    camera_to_flange: Matrix
    """The camera's frame in the flange's frame, as a 4x4 matrix."""

    @classmethod
    def of(cls, optics: Intrinsics, frame: Floats) -> "WristCalibration":
        return cls(**optics.optics.model_dump(), camera_to_flange=frame.tolist())

    @property
    def frame(self) -> Matrix:
        """The camera's frame in that of what it is fixed to."""
        return self.camera_to_flange

    def at(self, flange: Floats) -> Calibration:
        """Where the camera is while the flange has this 4x4 pose."""
        return Calibration.of(self, flange @ self.camera_to_flange)


AnyCalibration = Calibration | WristCalibration


def holder_frames(flanges: Floats, *, on_wrist: bool) -> Floats:
    """The frames of what holds a calibration board, in the frame of what holds the camera.

    A fixed camera stands in the base frame and sees the board on the flange. For a camera on the wrist the
    two swap, as the board lies on the table. One fit therefore serves eye-to-hand and eye-in-hand.
    """
    return np.asarray(np.linalg.inv(flanges)) if on_wrist else flanges


def pinhole(fov_deg: float, width: int, height: int) -> Intrinsics:
    """A camera with no distortion and the given vertical field of view."""
    focal = height / 2 / math.tan(math.radians(fov_deg) / 2)
    return Intrinsics(width=width, height=height, fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2)


def aimed_frame(position_m: Point, ahead: Floats, up: Point = (0.0, 0.0, 1.0)) -> Floats:
    """The 4x4 frame of a camera that looks along `ahead`, with `up` towards the top of its image."""
    right = np.cross(ahead, up)
    if not right.any():  # Straight down, with the arm's forward direction at the top.
        right = np.array([0.0, -1.0, 0.0])
    axes = np.column_stack([right, np.cross(ahead, right), ahead])
    frame = np.eye(4)
    frame[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    frame[:3, 3] = position_m
    return frame


def look_at(position_m: Point, aim_m: Point, fov_deg: float, width: int, height: int) -> Calibration:
    """An upright camera with the given vertical field of view."""
    frame = aimed_frame(position_m, np.subtract(aim_m, position_m))
    return Calibration.of(pinhole(fov_deg, width, height), frame)
