"""Image operations for removing and pasting objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from robot_stack.core.images import to_grey
from robot_stack.core.types import Floats, Image, Mask
from robot_stack.vision.segmentation.masks import box_of, grown

_CHANGED = 30
"""A pixel counts as changed if some channel differs by more than this."""
_STILL_SHARE = 0.6


def inpaint(image: Image, holes: Mask) -> Image:
    if not holes.any():
        return image
    filled = cv2.inpaint(np.ascontiguousarray(image), holes.astype(np.uint8), 2, cv2.INPAINT_NS)
    return np.asarray(filled, np.uint8)


def differs(one: Image, other: Image) -> Mask:
    return np.asarray(np.maximum.reduce(cv2.split(cv2.absdiff(one, other))) > _CHANGED)


def backdrop(images: Sequence[Image], hidden: Sequence[Mask] | None = None) -> Image:
    """The static scene: the per-pixel median of a fixed camera's images, leaving out `hidden` pixels."""
    stack = np.stack(images).astype(np.int16)
    masks = np.zeros(stack.shape[:3], bool) if hidden is None else np.stack(hidden)
    stack[masks] = 256
    stack.sort(axis=0)
    counts = (~masks).sum(axis=0)
    median = np.take_along_axis(stack, (counts // 2)[None, ..., None], axis=0)[0]
    return inpaint(median.astype(np.uint8), counts == 0)


def is_still(images: Sequence[Image], still: Image) -> bool:
    """Whether the camera is fixed: nearly every image matches most of `still`, and most of its edges."""
    edges = cv2.morphologyEx(to_grey(still), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > _CHANGED / 2
    changes = [differs(image, still) for image in images]
    shares = [1 - max(each.mean(), each[edges].mean() if edges.any() else 0) for each in changes]
    return bool(np.quantile(shares, 0.2) > _STILL_SHARE)


def blend(under: Image, over: Image, weights: Floats | Mask) -> Image:
    share = weights.astype(np.float32)
    return np.asarray(cv2.blendLinear(over, under, share, 1 - share), np.uint8)


@dataclass(frozen=True)
class Cutout:
    """An object's pixels and mask, cropped to its bounding box, and the scale at which it is pasted."""

    image: Image
    mask: Mask
    scale: float = 1.0

    @classmethod
    def of(cls, image: Image, mask: Mask) -> "Cutout":
        left, top, right, bottom = box_of(mask).astype(int)
        window = np.s_[top : bottom + 1, left : right + 1]
        # Its rim is mixed with its old background, which would tell a policy where it came from.
        core = inner if (inner := grown(mask, -1)[window]).any() else mask[window]
        return cls(inpaint(image[window], ~core), mask[window])

    def scaled(self, factor: float) -> "Cutout":
        return replace(self, scale=self.scale * factor)

    def pasted(self, image: Image, centre: Floats, behind: Mask) -> Image:
        """Pastes the object into `image`, centred on `centre`. Pixels of the mask `behind` occlude it."""
        offset = centre - self.scale * (np.array(self.mask.shape[::-1]) - 1) / 2
        motion, size = np.column_stack([self.scale * np.eye(2), offset]), image.shape[1::-1]
        colours = cv2.warpAffine(self.image, motion, size, borderMode=cv2.BORDER_REPLICATE)
        weights = cv2.warpAffine(self.mask.astype(np.float32), motion, size)
        return blend(image, np.asarray(colours, np.uint8), np.asarray(weights * ~behind, np.float64))
