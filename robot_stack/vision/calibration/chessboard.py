"""Finds a plain chessboard, as ROS's camera_calibration uses. It serves for intrinsics only."""

import cv2
import numpy as np

from robot_stack.core.images import to_grey
from robot_stack.core.types import Floats, Image
from robot_stack.robot.board import Board
from robot_stack.vision.calibration.boards import BoardDetection


class ChessboardDetector:
    def __init__(self, board: Board) -> None:
        self._corners = board.columns - 1, board.rows - 1
        across, down = np.meshgrid(*(np.arange(1, count + 1) for count in self._corners))
        grid = np.column_stack([across.ravel(), down.ravel(), 0 * down.ravel()])
        self._points_m = np.asarray(board.square_m * grid, np.float64)

    def find(self, image: Image) -> BoardDetection | None:
        """The whole board must be in the image, as nothing else says which corner is which."""
        corners = _largest_grid(image)
        if corners is None or sorted(corners.shape[:2]) != sorted(self._corners):
            return None
        is_turned = corners.shape[1] != self._corners[0]
        pixels = (np.rot90(corners) if is_turned else corners).reshape(-1, 2)
        if pixels[0].sum() > pixels[-1].sum():  # Turned by half, it looks the same. Like views get like ids.
            pixels = pixels[::-1]
        return BoardDetection(np.arange(len(pixels)), pixels, self._points_m)


def guess_chessboard(image: Image) -> str | None:
    """The size in squares, as `--board` takes it, of the chessboard in an image."""
    corners = _largest_grid(image)
    return None if corners is None else f"{max(corners.shape[:2]) + 1}x{min(corners.shape[:2]) + 1}"


def _largest_grid(image: Image) -> Floats | None:
    """(rows, columns, 2) corners. Asked for an exact size, OpenCV may give a part of a larger board."""
    found, corners, grid = cv2.findChessboardCornersSBWithMeta(to_grey(image), (3, 3), cv2.CALIB_CB_LARGER)
    return np.array(corners, np.float64).reshape(*grid.shape[:2], 2) if found else None
