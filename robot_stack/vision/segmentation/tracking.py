"""Tracks one object through a video: a segmenter on a few keyframes, and optical flow between them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import to_grey
from robot_stack.core.types import Floats, Image, Mask
from robot_stack.vision.segmentation import masks
from robot_stack.vision.segmentation.colour_model import ColourModel

_CLOSE_UP = 0.4
"""The side of the crop around a prompt, as a share of the image's. Small objects segment better cropped."""
_CONTEXT = 2.5
_MIN_SIDE_PX = 48
_MIN_AREA_PX = 6
_SCORE_SLACK = 0.15
_AGREEMENT = 0.4
_BAND = 0.25
"""How far the object's edge may be from where the flow predicts it, as a share of its size."""
_LOST_SHARE = 0.4
_ODDS_WITHIN, _ODDS_BESIDE = 0.3, 4.0


@dataclass(frozen=True)
class MaskPrompt:
    """Points and a box, in pixels as (x, y)."""

    points: tuple[tuple[float, float], ...] = ()
    box: tuple[float, float, float, float] | None = None

    def within(self, window: masks.Window) -> "MaskPrompt":
        x, y = window[1].start, window[0].start
        box = self.box and (self.box[0] - x, self.box[1] - y, self.box[2] - x, self.box[3] - y)
        return MaskPrompt(tuple((u - x, v - y) for u, v in self.points), box)


Segmenter = Callable[[Image, MaskPrompt], list[tuple[float, Mask]]]
"""Gives candidate masks, each with the model's score."""


class ObjectNotFoundError(RobotStackError):
    """Its message is a lower-case clause, which the caller puts after the demo's name."""


def keyframes_of(frames: int, count: int) -> set[int]:
    """The first frames of `count` equal parts of a video."""
    return {frames * part // count for part in range(count)}


def track(
    images: Iterable[Image], prompt: MaskPrompt, keyframes: Collection[int], segment: Segmenter
) -> Iterator[Mask]:
    """Yields the object's visible mask in each image. `prompt` locates it in the first."""
    rest = iter(images)
    before = next(rest)
    mask = last_seen = find(before, prompt, segment)
    colours, size, area = _colour_model(before, mask), masks.size_of(mask), float(mask.sum())
    look_alikes = masks.grown((colours.odds(before) > _ODDS_BESIDE) & ~masks.grown(mask, 3), 1)
    lost, is_due = 0, False
    yield mask
    for row, image in enumerate(rest, 1):
        size = max(0.98 * size, masks.size_of(last_seen))
        mask = _propagated(before, image, last_seen, size, colours)
        lost = lost + 1 if mask.sum() < _LOST_SHARE * area else 0
        if lost:
            mask = _reacquired(image, mask, last_seen, lost * size, colours, look_alikes)
        is_due = is_due or row in keyframes
        if is_due and mask.sum() >= _LOST_SHARE * area:  # A keyframe waits until there is something to see.
            mask, is_due = _corrected(image, mask, segment), False
            colours = _colour_model(image, mask)
        area = max(0.98 * area, float(mask.sum()))
        before, last_seen = image, mask if mask.any() else last_seen
        yield mask


def find(image: Image, prompt: MaskPrompt, segment: Segmenter) -> Mask:
    """Segments the object at the prompt: the largest good candidate that lies wholly within the crop."""
    if prompt.box:
        corners = np.reshape(prompt.box, (2, 2))
        centre, side = corners.mean(axis=0), _CONTEXT * float(np.ptp(corners, axis=0).max())
    else:
        centre, side = np.mean(prompt.points, axis=0), _CLOSE_UP * min(image.shape[:2])
    for zoom in (1, 2.5):
        window = masks.window_at(centre, zoom * max(side, _MIN_SIDE_PX), image.shape)
        found = _candidates(image, window, prompt, segment)
        if whole := [(score, mask) for score, mask in found if not _is_cut(mask, window)]:
            least = max(score for score, _ in whole) - _SCORE_SLACK
            return max((mask for score, mask in whole if score >= least), key=np.count_nonzero)
    raise ObjectNotFoundError(f"no object stands out at {centre[0]:.0f},{centre[1]:.0f} of its first frame")


def flow(before: Image, after: Image) -> Floats:
    """(height, width, 2): where each pixel of `before` has gone."""
    height, width = before.shape[:2]
    size = (max(width, _MIN_SIDE_PX), max(height, _MIN_SIDE_PX))  # It refuses a smaller image.
    one, other = (cv2.resize(to_grey(each), size) for each in (before, after))
    moves = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(one, other, None)  # type: ignore[call-overload]
    return np.asarray(cv2.resize(moves, (width, height)) * np.divide((width, height), size))


def _candidates(
    image: Image, window: masks.Window, prompt: MaskPrompt, segment: Segmenter
) -> list[tuple[float, Mask]]:
    found = []
    for score, part in segment(image[window], prompt.within(window)):
        mask = np.zeros(image.shape[:2], bool)
        mask[window] = part
        if np.count_nonzero(mask) >= _MIN_AREA_PX:
            found.append((score, masks.without_specks(mask)))
    return found


def _is_cut(mask: Mask, window: masks.Window) -> bool:
    """Whether the mask touches the edge of the crop, or fills most of it."""
    grown = masks.grown(mask, 1)
    return bool(np.count_nonzero(grown) > np.count_nonzero(grown[window]) or mask[window].mean() > 0.5)


def _propagated(before: Image, image: Image, mask: Mask, size: float, colours: ColourModel) -> Mask:
    """Moves the mask by the optical flow. Colour then refines its edge and removes what occludes it."""
    window = masks.window_at(masks.centre_of(mask), max(_CONTEXT * size, 2 * _MIN_SIDE_PX), image.shape)
    was = mask[window]
    shift = np.median(flow(before[window], image[window])[was], axis=0)
    moved = cv2.warpAffine(was.astype(np.uint8), np.column_stack([np.eye(2), shift]), was.shape[::-1]) > 0
    odds = colours.odds(image[window])
    near = masks.grown(moved | was, max(2, round(_BAND * size)))
    likely = (moved & (odds > _ODDS_WITHIN)) | (near & (odds > _ODDS_BESIDE))
    propagated = np.zeros_like(mask)
    propagated[window] = masks.without_specks(masks.parts_touching(likely, masks.grown(moved | was, 1)))
    return propagated if np.count_nonzero(propagated) >= _MIN_AREA_PX else np.zeros_like(mask)


def _reacquired(
    image: Image, propagated: Mask, last_seen: Mask, reach: float, colours: ColourModel, look_alikes: Mask
) -> Mask:
    """Finds the object after an occlusion, as the largest patch of its colours within `reach` pixels."""
    window = masks.window_at(masks.centre_of(last_seen), 2 * (reach + masks.size_of(last_seen)), image.shape)
    likely = np.zeros_like(propagated)
    likely[window] = (colours.odds(image[window]) > _ODDS_BESIDE) & ~look_alikes[window]
    patch = masks.largest_part(likely)
    if patch.sum() <= max(propagated.sum(), 2 * _MIN_AREA_PX):
        return propagated
    return masks.without_specks(patch | (propagated if (masks.grown(patch, 5) & propagated).any() else False))


def _corrected(image: Image, propagated: Mask, segment: Segmenter) -> Mask:
    """The segmenter's candidate that overlaps the propagated mask most, or that mask if none is close."""
    (x, y), (left, top, right, bottom) = masks.deepest_point(propagated), masks.box_of(propagated)
    side = max(_CONTEXT * masks.size_of(propagated), _MIN_SIDE_PX)
    window = masks.window_at(masks.centre_of(propagated), side, image.shape)
    found = _candidates(image, window, MaskPrompt(((x, y),), (left, top, right, bottom)), segment)
    best = max((mask for _, mask in found), key=lambda mask: masks.iou(mask, propagated), default=propagated)
    return best if masks.iou(best, propagated) >= _AGREEMENT else propagated


def _colour_model(image: Image, mask: Mask) -> ColourModel:
    core = masks.grown(mask, -1)
    return ColourModel(image, core if 3 * core.sum() > mask.sum() else mask, ~masks.grown(mask, 2))
