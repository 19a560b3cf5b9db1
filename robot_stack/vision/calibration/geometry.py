"""Rigid transforms and board poses, shared by the fits. A frame is a 4x4 matrix."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from robot_stack.core.types import Floats
from robot_stack.robot.calibration import Intrinsics
from robot_stack.vision.calibration.boards import BoardDetection


def to_frame(vector: Floats) -> Floats:
    """Builds a frame from six numbers: a rotation vector and then a translation."""
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = cv2.Rodrigues(vector[:3])[0], vector[3:6]
    return frame


def mean_frame(frames: Floats) -> Floats:
    frame: Floats = frames.mean(axis=0)
    frame[:3, :3] = nearest_rotation(frame[:3, :3])
    return frame


def nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left * (1, 1, np.linalg.det(left @ right)) @ right)


def rms(vectors: Floats) -> float:
    """The root mean square of the rows' lengths."""
    return float(np.sqrt(np.square(vectors).sum(axis=-1).mean()))


def locate(optics: Intrinsics, detection: BoardDetection, near: Floats | None = None) -> Floats:
    """The board's pose in the camera's frame. A flat board can fit two tilts, and `near` picks one."""
    given = (detection.points_m, detection.pixels, optics.matrix, np.array(optics.distortion))
    if near is None:
        _, rotation, translation = cv2.solvePnP(*given, flags=cv2.SOLVEPNP_SQPNP)
    else:
        rotation, translation = Rotation.from_matrix(near[:3, :3]).as_rotvec()[:, None], near[:3, 3:].copy()
    rotation, translation = cv2.solvePnPRefineLM(*given, rotation, translation)
    return to_frame(np.append(rotation, translation))


class Corners:
    """The corners of several detections, concatenated. `view` gives each corner's detection."""

    def __init__(self, detections: Sequence[BoardDetection]) -> None:
        self.pixels = np.concatenate([each.pixels for each in detections])
        self.view = np.repeat(np.arange(len(detections)), [len(each.ids) for each in detections])
        self._points_m = np.concatenate([each.points_m for each in detections])

    def placed(self, boards: Floats, scale: float = 1.0) -> Floats:
        """(n, 3): where the corners are, given the board's frame in each detection."""
        rotated = np.einsum("nij,nj->ni", boards[self.view, :3, :2], self._points_m[:, :2] * scale)
        return np.asarray(rotated + boards[self.view, :3, 3])

    def rms_by_view(self, errors: Floats) -> Floats:
        return np.sqrt(np.bincount(self.view, np.square(errors).sum(axis=1)) / np.bincount(self.view))
