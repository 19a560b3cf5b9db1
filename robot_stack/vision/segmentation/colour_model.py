"""Tells an object from its surroundings by colour histograms."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from robot_stack.core.types import Floats, Image, Mask

_STEPS = np.array([16, 4, 4])
"""The size of a bin in Lab. Lightness is coarse, so that shadows matter little."""
_BINS = tuple(256 // _STEPS)
_UNSEEN = 2e-5
"""A floor on the outside density, so that a new colour, such as the gripper's, counts as outside."""


class ColourModel:
    def __init__(self, image: Image, inside: Mask, outside: Mask, parts: int = 1) -> None:
        """With several `parts`, the inside is cut into strips, and only colours common to most count."""
        bins = _bins(image)
        ours = np.median([_density(each) for each in np.array_split(bins[inside], parts)], axis=0)
        self._odds = ours / (_density(bins[outside]) + _UNSEEN)

    def odds(self, image: Image) -> Floats:
        """For each pixel, how much likelier its colour is inside than outside."""
        return np.asarray(self._odds[_bins(image)])


def _bins(image: Image) -> NDArray[np.intp]:
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB) // _STEPS.astype(np.uint8)
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(lab, -1, 0)), _BINS))


def _density(bins: NDArray[np.intp]) -> Floats:
    counts = np.bincount(bins, minlength=int(np.prod(_BINS))) / max(1, len(bins))
    return np.asarray(gaussian_filter(counts.reshape(_BINS), 1, truncate=3).ravel())
