"""Follows one thing through a clip: a segmenter on a few keyframes, and optical flow between them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Floats, Image, Mask
from robot_stack.vision.segmentation import masks
from robot_stack.vision.segmentation.palette import Palette

_CLOSE_UP = 0.4
"""Of the image's shorter side, around a point. A small object is segmented better from near."""
_CONTEXT = 2.5
_LEAST_SIDE_PX = 48
_LEAST_AREA_PX = 6
_SCORE_SLACK = 0.15
_AGREEMENT = 0.4
_BAND = 0.25
"""Of the thing's size: how far its edge may be from where the flow put it."""
_LOST_SHARE = 0.4
_ODDS_WITHIN, _ODDS_BESIDE = 0.3, 4.0


@dataclass(frozen=True)
class MaskPrompt:
    """Pixels, across and then down."""

    points: tuple[tuple[float, float], ...] = ()
    box: tuple[float, float, float, float] | None = None

    def within(self, window: masks.Window) -> "MaskPrompt":
        x, y = window[1].start, window[0].start
        box = self.box and (self.box[0] - x, self.box[1] - y, self.box[2] - x, self.box[3] - y)
        return MaskPrompt(tuple((u - x, v - y) for u, v in self.points), box)


class Segmenter(Protocol):
    def __call__(self, image: Image, prompt: MaskPrompt) -> list[tuple[float, Mask]]:
        """Candidates, each with the score that the model gives it."""


class ObjectNotFoundError(RobotStackError):
    """Its message is a clause on one demo."""


def keyframes_of(frames: int, count: int) -> set[int]:
    """Each starts an equal stretch."""
    return {frames * part // count for part in range(count)}


def track(
    images: Iterable[Image], prompt: MaskPrompt, keyframes: Collection[int], segment: Segmenter
) -> Iterator[Mask]:
    """What is visible of it in each image. `prompt` is for the first, and the flow prompts the others."""
    rest = iter(images)
    before = next(rest)
    mask = last_seen = find(before, prompt, segment)
    palette, size, area = _palette(before, mask), masks.size_of(mask), float(mask.sum())
    look_alikes = masks.grown((palette.odds(before) > _ODDS_BESIDE) & ~masks.grown(mask, 3), 1)
    lost, is_due = 0, False
    yield mask
    for row, image in enumerate(rest, 1):
        size = max(0.98 * size, masks.size_of(last_seen))
        mask = _carried(before, image, last_seen, size, palette)
        lost = lost + 1 if mask.sum() < _LOST_SHARE * area else 0
        if lost:
            mask = _found_again(image, mask, last_seen, lost * size, palette, look_alikes)
        is_due = is_due or row in keyframes
        if is_due and mask.sum() >= _LOST_SHARE * area:  # A keyframe waits until there is something to see.
            mask, is_due = _corrected(image, mask, segment), False
            palette = _palette(image, mask)
        area = max(0.98 * area, float(mask.sum()))
        before, last_seen = image, mask if mask.any() else last_seen
        yield mask


def find(image: Image, prompt: MaskPrompt, segment: Segmenter) -> Mask:
    """The whole object at the prompt: the largest good candidate that ends within the close-up."""
    if prompt.box:
        corners = np.reshape(prompt.box, (2, 2))
        centre, side = corners.mean(axis=0), _CONTEXT * float(np.ptp(corners, axis=0).max())
    else:
        centre, side = np.mean(prompt.points, axis=0), _CLOSE_UP * min(image.shape[:2])
    for zoom in (1, 2.5):
        window = masks.window_at(centre, zoom * max(side, _LEAST_SIDE_PX), image.shape)
        found = _candidates(image, window, prompt, segment)
        if whole := [(score, mask) for score, mask in found if not _is_cut(mask, window)]:
            least = max(score for score, _ in whole) - _SCORE_SLACK
            return max((mask for score, mask in whole if score >= least), key=np.count_nonzero)
    raise ObjectNotFoundError(f"no object stands out at {centre[0]:.0f},{centre[1]:.0f} of its first frame")


def flow(before: Image, after: Image) -> Floats:
    """(height, width, 2): where each pixel of `before` has gone."""
    height, width = before.shape[:2]
    size = (max(width, _LEAST_SIDE_PX), max(height, _LEAST_SIDE_PX))  # It refuses a smaller image.
    one, other = (cv2.resize(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), size) for each in (before, after))
    moves = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(one, other, None)  # type: ignore[call-overload]
    return np.asarray(cv2.resize(moves, (width, height)) * np.divide((width, height), size))


def _candidates(
    image: Image, window: masks.Window, prompt: MaskPrompt, segment: Segmenter
) -> list[tuple[float, Mask]]:
    found = []
    for score, part in segment(image[window], prompt.within(window)):
        mask = np.zeros(image.shape[:2], bool)
        mask[window] = part
        if np.count_nonzero(mask) >= _LEAST_AREA_PX:
            found.append((score, masks.without_specks(mask)))
    return found


def _is_cut(mask: Mask, window: masks.Window) -> bool:
    """Whether it runs on beyond the close-up, or fills most of it."""
    return bool(np.count_nonzero(masks.grown(mask, 1)) > np.count_nonzero(masks.grown(mask, 1)[window])) or (
        mask[window].mean() > 0.5
    )


def _carried(before: Image, image: Image, mask: Mask, size: float, palette: Palette) -> Mask:
    """The flow says where it went. Colour then settles its edge, and takes out what has come in front."""
    window = masks.window_at(masks.centre_of(mask), max(_CONTEXT * size, 2 * _LEAST_SIDE_PX), image.shape)
    was = mask[window]
    shift = np.median(flow(before[window], image[window])[was], axis=0)
    moved = cv2.warpAffine(was.astype(np.uint8), np.column_stack([np.eye(2), shift]), was.shape[::-1]) > 0
    odds = palette.odds(image[window])
    near = masks.grown(moved | was, max(2, round(_BAND * size)))
    likely = (moved & (odds > _ODDS_WITHIN)) | (near & (odds > _ODDS_BESIDE))
    carried = np.zeros_like(mask)
    carried[window] = masks.without_specks(masks.parts_touching(likely, masks.grown(moved | was, 1)))
    return carried if np.count_nonzero(carried) >= _LEAST_AREA_PX else np.zeros_like(mask)


def _found_again(
    image: Image, carried: Mask, last_seen: Mask, reach: float, palette: Palette, look_alikes: Mask
) -> Mask:
    """It has been hidden, and may have moved meanwhile: the largest patch of its colours within reach."""
    window = masks.window_at(masks.centre_of(last_seen), 2 * (reach + masks.size_of(last_seen)), image.shape)
    likely = np.zeros_like(carried)
    likely[window] = (palette.odds(image[window]) > _ODDS_BESIDE) & ~look_alikes[window]
    patch = masks.largest_part(likely)
    if patch.sum() <= max(carried.sum(), 2 * _LEAST_AREA_PX):
        return carried
    return masks.without_specks(patch | (carried if (masks.grown(patch, 5) & carried).any() else False))


def _corrected(image: Image, carried: Mask, segment: Segmenter) -> Mask:
    """The candidate that agrees best with the carried mask, unless none does."""
    (x, y), (left, top, right, bottom) = masks.deepest_point(carried), masks.box_of(carried)
    side = max(_CONTEXT * masks.size_of(carried), _LEAST_SIDE_PX)
    window = masks.window_at(masks.centre_of(carried), side, image.shape)
    found = _candidates(image, window, MaskPrompt(((x, y),), (left, top, right, bottom)), segment)
    best = max((mask for _, mask in found), key=lambda mask: masks.iou(mask, carried), default=carried)
    return best if masks.iou(best, carried) >= _AGREEMENT else carried


def _palette(image: Image, mask: Mask) -> Palette:
    core = masks.grown(mask, -1)
    return Palette(image, core if 3 * core.sum() > mask.sum() else mask, ~masks.grown(mask, 2))
