"""Picks small patches of an image's edges as landmarks, and tracks them in another image."""

import math
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from robot_stack.core.types import Floats, Image, Integers

EdgeField: TypeAlias = NDArray[np.float32]
"""(height, width, 2): each pixel's edge, as a vector at twice its angle, so that polarity does not count."""

_AREA_PX = 320 * 240
"""Images are scaled to this area, and lengths here are pixels at that scale."""
_RADIUS_PX = 7
_CELL_PX = 10
_MIN_STRENGTH = 0.25
_MIN_CONTRAST = 0.1
_STRAIGHT = 0.2
"""A patch that changes less than this one way, relative to the other way, is a straight edge."""
_STEPS = 4
_MIN_CORRELATION = 0.88
_REPEAT_CORRELATION = 0.75
_REPEAT_RANGE_PX = (4, 20)

_OFFSETS = np.indices((2 * _RADIUS_PX + 1,) * 2, np.float32)[::-1].reshape(2, -1) - _RADIUS_PX


def edge_field(image: Image, noise: float = 1.5) -> EdgeField:
    """The image's edges, evened out so that colour and exposure hardly matter.

    Gradients below `noise` levels a pixel fade out.
    """
    height, width = image.shape[:2]
    scale = math.sqrt(_AREA_PX / (height * width))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1.2)
    dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    mean = np.full(3, 1 / 3, np.float32)
    xx, xy, yy = ((first * second) @ mean for first, second in ((dx, dx), (dx, dy), (dy, dy)))
    energy = cv2.GaussianBlur(xx + yy, (0, 0), 2.5) + noise**2
    return np.asarray(np.dstack([(xx - yy) / energy, 2 * xy / energy]), np.float32)


class Landmarks:
    """The strongest patch in each cell of a grid over a reference image."""

    places_px: Floats
    """(n, 2): x and y."""
    projections: Floats
    """(n, 2, 2): projects a shift on to its observable part. A straight edge hides a shift along itself."""

    def __init__(self, field: EdgeField) -> None:
        self.field = field
        self.centre_px = np.array(field.shape[1::-1]) / 2
        self.spread_px = math.hypot(*self.centre_px) / math.sqrt(3)  # Root mean square, from the centre.
        places = _strongest(field)
        patches = _sample(field, places)
        contrast = np.linalg.norm(patches, axis=1, keepdims=True)
        keep = contrast[:, 0] > _MIN_CONTRAST * math.sqrt(_OFFSETS.shape[1])
        self.places_px = places = places[keep]
        self._patches = patches[keep] / contrast[keep]
        changes = [_sample(field, places + step) - _sample(field, places - step) for step in np.eye(2) / 2]
        self._slopes = np.stack(changes, axis=1) / contrast[keep, None]
        self._slopes -= self._slopes @ self._patches[..., None] * self._patches[:, None]
        strengths, axes = np.linalg.eigh(self._slopes @ self._slopes.swapaxes(1, 2))
        firm = strengths > _STRAIGHT * strengths[:, 1:]
        self.is_corner = firm[:, 0]
        self.projections = (axes * firm[:, None]) @ axes.swapaxes(1, 2)
        self._inverse = (axes * (firm / (strengths + 1e-6))[:, None]) @ axes.swapaxes(1, 2)

    def track(self, field: EdgeField, chosen: Integers, guesses_px: Floats) -> tuple[Integers, Floats]:
        """Refines guessed shifts by Lucas-Kanade. It gives the `chosen` that were found, and their shifts."""
        places, patches = self.places_px[chosen], self._patches[chosen]
        solvers = self._inverse[chosen] @ self._slopes[chosen]
        shifts = guesses_px.copy()
        for _ in range(_STEPS):
            seen = _sample(field, places + shifts)
            seen /= np.linalg.norm(seen, axis=1, keepdims=True) + 1e-6
            shifts -= np.clip(solvers @ seen[..., None], -1, 1)[..., 0]
        found = (seen * patches).sum(axis=1) > _MIN_CORRELATION
        return chosen[found], shifts[found]

    def search(self, field: EdgeField, index: int, reach_px: int) -> Floats:
        """The whole-pixel shift within `reach_px` at which the field best matches landmark `index`."""
        correlation, shifts = self._compare(field, index, reach_px)
        return np.asarray(shifts[correlation.argmax()])

    def is_unique(self, index: int) -> bool:
        """Whether nothing nearby looks the same. A repeating pattern could line up again after a bump."""
        correlation, shifts = self._compare(self.field, index, _REPEAT_RANGE_PX[1])
        repeats = shifts[correlation > _REPEAT_CORRELATION] @ self.projections[index]
        return bool((np.linalg.norm(repeats, axis=1) <= _REPEAT_RANGE_PX[0]).all())

    def _compare(self, field: EdgeField, index: int, reach_px: int) -> tuple[Floats, Floats]:
        x, y = self.places_px[index].astype(int) - _RADIUS_PX
        side = 2 * _RADIUS_PX + 1
        left, top = max(0, x - reach_px), max(0, y - reach_px)
        window = field[top : y + side + reach_px, left : x + side + reach_px]
        correlation = cv2.matchTemplate(window, self.field[y : y + side, x : x + side], cv2.TM_CCOEFF_NORMED)
        shifts = np.indices(correlation.shape, float)[::-1].reshape(2, -1).T + np.array([left - x, top - y])
        return correlation.ravel().astype(np.float64), shifts


def _strongest(field: EdgeField) -> Floats:
    margin = _RADIUS_PX + 1
    strength = cv2.GaussianBlur(np.hypot(field[..., 0], field[..., 1]), (0, 0), 1.5)
    strength = strength[margin:-margin, margin:-margin]
    rows, columns = (size // _CELL_PX for size in strength.shape)
    grid = strength[: rows * _CELL_PX, : columns * _CELL_PX].reshape(rows, _CELL_PX, columns, _CELL_PX)
    cells = grid.swapaxes(1, 2).reshape(rows, columns, _CELL_PX**2)
    row, column = np.nonzero(cells.max(axis=2) > _MIN_STRENGTH)
    y, x = np.divmod(cells.argmax(axis=2)[row, column], _CELL_PX)
    return np.column_stack([column * _CELL_PX + x, row * _CELL_PX + y]).astype(np.float64) + margin


def _sample(field: EdgeField, places_px: Floats) -> NDArray[np.float32]:
    """The patch around each place, flattened to a row, with its mean subtracted."""
    if not len(places_px):
        return np.zeros((0, _OFFSETS.size), np.float32)
    x, y = places_px.T.astype(np.float32)[..., None] + _OFFSETS[:, None]
    planes = [np.asarray(cv2.remap(plane, x, y, cv2.INTER_LINEAR), np.float32) for plane in cv2.split(field)]
    return np.hstack([plane - plane.mean(axis=1, keepdims=True) for plane in planes])
