"""Where in the image a calibration board has been, and where it has not."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from robot_stack.vision.calibration.boards import BoardDetection

_ROWS, _COLUMNS = 48, 64
_MAP_ROWS, _MAP_COLUMNS = 8, 32
_REGIONS = (
    ("top left", "top", "top right"),
    ("left", "middle", "right"),
    ("bottom left", "bottom", "bottom right"),
)


@dataclass(frozen=True, eq=False)
class Coverage:
    grid: NDArray[np.uint8]
    """1 in each part of the image that lies inside the corners of some detection."""

    @classmethod
    def of(cls, detections: Sequence[BoardDetection], width: int, height: int) -> "Coverage":
        grid = np.zeros((_ROWS, _COLUMNS), np.uint8)
        for each in detections:
            outline = cv2.convexHull((each.pixels * (_COLUMNS / width, _ROWS / height)).astype(np.int32))
            cv2.fillConvexPoly(grid, outline, (1,))
        return cls(grid)

    @property
    def share(self) -> float:
        return float(self.grid.mean())

    @property
    def gaps(self) -> str:
        """Names up to three of the image's nine regions, those that the board has covered least."""
        shares = dict(zip(np.ravel(_REGIONS), self._shares(3, 3).ravel(), strict=True))
        return ", ".join(sorted((name for name in shares if shares[name] < 0.75), key=shares.__getitem__)[:3])

    @property
    def text_map(self) -> tuple[str, ...]:
        """The image as rows of text, with `#` where the board has been and `.` elsewhere."""
        return tuple("".join(row) for row in np.where(self._shares(_MAP_ROWS, _MAP_COLUMNS) < 0.5, ".", "#"))

    def _shares(self, rows: int, columns: int) -> NDArray[np.float32]:
        shrunk = cv2.resize(self.grid.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
        return np.asarray(shrunk, np.float32)
