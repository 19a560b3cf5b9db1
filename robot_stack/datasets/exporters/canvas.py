"""One image size for cameras that differ."""

from collections.abc import Collection

import cv2
import numpy as np

from robot_stack.core.types import Image

Size = tuple[int, int]
"""Height and width."""


def common_size(sizes: Collection[Size], *, even: bool) -> Size:
    """Every image spans its longer side, so π0's square shows each as it would without the padding."""
    multiple = 2 if even else 1
    side = max(map(max, sizes))
    side += side % multiple
    height, width = map(max, zip(*(_scaled(size, side) for size in sizes), strict=True))
    return height + height % multiple, width + width % multiple


def fit(image: Image, size: Size) -> Image:
    """Scales the image to the canvas's longer side, centred on black."""
    if image.shape[:2] == size:
        return image
    height, width = map(min, _scaled((image.shape[0], image.shape[1]), max(size)), size)
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    canvas = np.zeros((*size, 3), np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height))
    return canvas


def _scaled(size: Size, side: int) -> Size:
    return max(1, round(size[0] * side / max(size))), max(1, round(size[1] * side / max(size)))
