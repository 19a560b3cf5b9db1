"""Finds and replaces the table's surface, which is the background, in the images of a fixed camera."""

import cv2
import numpy as np

from robot_stack.core.images import to_grey
from robot_stack.core.types import Image, Mask
from robot_stack.vision.augment.compositing import blend
from robot_stack.vision.segmentation import masks
from robot_stack.vision.segmentation.colour_model import ColourModel
from robot_stack.vision.segmentation.tracking import MaskPrompt, ObjectNotFoundError, Segmenter

_MIN_SHARE = 0.03
_RING = 0.14
"""The radius of the ring of prompt points, as a share of the image's shorter side."""
_POINTS = 4
_STRIPS = 9


def points_around(image: Image, pixel: tuple[float, float]) -> MaskPrompt:
    """Prompt points on a ring around an object. It keeps the commonest colour, to miss the plate and arm."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = pixel + _RING * min(image.shape[:2]) * np.column_stack([np.cos(angles), np.sin(angles)])
    ring = np.clip(ring, 0, np.array(image.shape[1::-1]) - 1).round().astype(int)
    colours = image[ring[:, 1], ring[:, 0]].astype(float)
    oddness = np.median(np.linalg.norm(colours[:, None] - colours, axis=2), axis=1)
    usual = np.sort(np.argsort(oddness, kind="stable")[: len(ring) // 2])
    return MaskPrompt(tuple((float(u), float(v)) for u, v in ring[usual[:: len(usual) // _POINTS]]))


def find_surface(image: Image, prompt: MaskPrompt, segment: Segmenter) -> Mask:
    found = [(score, mask) for score, mask in segment(image, prompt) if mask.mean() >= _MIN_SHARE]
    if not found:
        raise ObjectNotFoundError("no background or table stands out in its first frame")
    return max(found, key=lambda each: each[0])[1]


class Surface:
    def __init__(self, first: Image, mask: Mask) -> None:
        core = inner if (inner := masks.grown(mask, -2)).any() else mask
        # A mask often takes in the things that lie on the background. Their colours are in few of its strips.
        self._colour_model = ColourModel(first, core, ~masks.grown(mask, 2), parts=_STRIPS)
        self._extent = masks.grown(masks.hull_of(mask), 2)
        visible = self.visible(first)
        self._brightness = float(np.median(to_grey(first)[visible])) if visible.any() else 128.0
        self.swatch = _swatch(first, visible)

    def visible(self, image: Image) -> Mask:
        return self._extent & (self._colour_model.odds(image) > 1)

    def covered(self, image: Image, swatch: Image) -> Image:
        """Tiles the surface with `swatch`, mirrored, and keeps the original lighting and shadows."""
        (height, width), side = image.shape[:2], len(swatch)
        padding = (0, max(0, height - side)), (0, max(0, width - side)), (0, 0)
        background = np.pad(swatch, padding, mode="symmetric")
        visible = self.visible(image)
        grey = np.where(visible, to_grey(image), self._brightness).astype(np.float32)
        light = cv2.GaussianBlur(grey, (0, 0), min(height, width) / 60) / max(self._brightness, 1)
        lit = (background[:height, :width] * light[..., None]).clip(0, 255).astype(np.uint8)
        weights = cv2.blur(masks.grown(visible, 1).astype(np.float64), (3, 3))
        return blend(image, lit, np.maximum(weights, visible))


def _swatch(image: Image, visible: Mask) -> Image:
    """The largest square of the image that shows only the surface."""
    reach = cv2.distanceTransform(np.pad(visible, 1).astype(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(reach.argmax(), reach.shape)
    half = max(0, int(reach.max()) - 3)
    return image[row - half : row + half + 1, column - half : column + half + 1]
