"""Small operations on masks."""

import cv2
import numpy as np

from robot_stack.core.types import Floats, Mask

Window = tuple[slice, slice]


def grown(mask: Mask, pixels: int) -> Mask:
    """Dilates the mask by `pixels`, or erodes it for a negative number."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(pixels) + 1,) * 2)
    return np.asarray((cv2.dilate if pixels >= 0 else cv2.erode)(mask.astype(np.uint8), disc) > 0)


def box_of(mask: Mask) -> Floats:
    """Left, top, right and bottom, as the outermost pixels of a mask that is not empty."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([left, top, left + width - 1, top + height - 1], np.float64)


def centre_of(mask: Mask) -> Floats:
    return np.asarray(box_of(mask).reshape(2, 2).mean(axis=0))


def size_of(mask: Mask) -> float:
    return float(np.ptp(box_of(mask).reshape(2, 2), axis=0).max() + 1)


def deepest_point(mask: Mask) -> Floats:
    depths = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    return np.array(np.unravel_index(depths.argmax(), depths.shape)[::-1], np.float64)


def hull_of(mask: Mask) -> Mask:
    filled = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(filled, cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))), 1)
    return filled > 0


def parts_touching(mask: Mask, seed: Mask) -> Mask:
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.isin(labels, labels[mask & seed])


def largest_part(mask: Mask) -> Mask:
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.asarray(mask & (labels == np.bincount(labels[mask], minlength=1).argmax()))


def without_specks(mask: Mask) -> Mask:
    """Drops islands, and fills holes, of under a twentieth of its area."""
    least = np.count_nonzero(mask) / 20
    for _ in range(2):
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
        mask = ~(mask & (stats[:, cv2.CC_STAT_AREA] >= least)[np.asarray(labels, np.intp)])
    return mask


def iou(one: Mask, other: Mask) -> float:
    """1 for two empty masks."""
    union = np.count_nonzero(one | other)
    return np.count_nonzero(one & other) / union if union else 1.0


def window_at(centre: Floats, side: float, shape: tuple[int, ...]) -> Window:
    """A square around `centre`, shifted or cropped to lie within the image."""

    def span(middle: float, limit: int) -> slice:
        length = min(limit, round(side))
        start = min(max(0, round(middle - length / 2)), limit - length)
        return slice(start, start + length)

    return span(centre[1], shape[0]), span(centre[0], shape[1])
