"""Replaces a tracked object in a video, and adds a distractor beside it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from robot_stack.core.types import Floats, Image, Mask
from robot_stack.vision.augment.compositing import Cutout, backdrop, blend, differs, inpaint, is_still
from robot_stack.vision.augment.masking import Masks
from robot_stack.vision.segmentation import masks
from robot_stack.vision.segmentation.tracking import flow

_SAMPLES = 15
_RIM = 0.08
"""The margin that covers an object's blurred edge and mask errors, as a share of its size."""
_RESTING_SHARE = 0.9
_CLEARANCE = 1.3
_CLEAR_SHARE = 0.85
_GUESSES = 200


class SwapClip:
    """Edits one video. With a fixed camera, the median image fills holes and reveals what occludes.

    With a moving camera, holes are inpainted. Only `grippers`, and whatever cuts into the object's outline,
    then stay in front of a pasted object.
    """

    def __init__(
        self,
        images: Callable[[Iterable[int]], Iterator[Image]],
        track: Masks,
        grippers: Sequence[Masks] = (),
        *,
        on_wrist: bool = False,
    ) -> None:
        self._images, self._track, self._grippers = images, track, grippers
        rows = np.linspace(0, len(track) - 1, _SAMPLES).round().astype(int).tolist()
        samples = list(images(rows))
        self.first, self._size = samples[0], masks.size_of(track[0])
        self._rim = max(2, round(_RIM * self._size))
        still = backdrop(samples, [masks.grown(track[row], 2 * self._rim) for row in rows])
        self._backdrop = still if not on_wrist and is_still(samples, still) else None

    def free_place(self, likely: Sequence[Floats], seed: int) -> Floats:
        """The first of `likely`, or else of some random pixels, that is clear and looks like the table."""
        start, height, width = self._track[0], *self.first.shape[:2]
        ring = masks.grown(start, 3 * self._rim) & ~masks.grown(start, self._rim)
        table = np.median(self.first[ring if ring.any() else start], axis=0).astype(np.uint8)
        clear = ~differs(self.first, np.full_like(self.first, table))
        ends = [masks.centre_of(each) for each in (start, self._track[len(self._track) - 1]) if each.any()]
        guesses = np.random.RandomState(seed % 2**32).uniform(0.1, 0.9, (_GUESSES, 2)) * (width, height)
        is_far = np.linalg.norm(guesses - ends[0], axis=1) > 4 * self._size
        guesses = guesses[np.argsort(is_far, kind="stable")]

        def fitness(place: Floats) -> float:
            gap = min(float(np.linalg.norm(place - end)) for end in ends) / (_CLEARANCE * self._size)
            clear_share = float(clear[masks.window_at(place, self._size, clear.shape)].mean())
            return min(gap, clear_share / _CLEAR_SHARE, 1)

        return max([*likely, *guesses], key=fitness)

    def edited(self, target: Cutout | None, distractor: Cutout, place: Floats) -> Iterator[Image]:
        """Yields frames with `distractor` at `place`, and the object replaced by `target` if given."""
        before, drift = self.first, np.zeros(2)
        images = self._images(range(len(self._track)))
        for row, (image, (centre, zoom)) in enumerate(zip(images, self._trajectory(), strict=True)):
            mask = self._track[row]
            hole = masks.grown(mask, self._rim)
            gripper = np.any([each[row] for each in self._grippers], axis=0) & ~mask
            if self._backdrop is None:
                drift = self._drift(before, image, place, gripper | hole, drift)
                place, before = place + drift, image
                front = gripper | (masks.hull_of(mask) & ~masks.grown(mask, 1))
            else:
                front = gripper | self._moving(image, mask)
            if target is None:
                yield distractor.pasted(image, place, front | masks.grown(mask, 1))
                continue
            hole &= ~front
            erased = inpaint(image, hole) if self._backdrop is None else blend(image, self._backdrop, hole)
            erased = distractor.pasted(erased, place, front)
            yield target.scaled(zoom).pasted(erased, centre, front) if mask.any() else erased

    def _moving(self, image: Image, mask: Mask) -> Mask:
        """The arm's mask: what differs from the backdrop, apart from the object and its rim."""
        assert self._backdrop is not None
        changed = differs(image, self._backdrop)
        body = masks.grown(masks.grown(changed & ~masks.grown(mask, self._rim), -1), self._rim + 2)
        return changed & body & ~masks.grown(mask, 1)

    def _drift(self, before: Image, image: Image, place: Floats, carried: Mask, last: Floats) -> Floats:
        """The table's image motion at `place`. If `carried` hides most of it, the `last` motion is kept."""
        window = masks.window_at(place, 2 * self._size, image.shape)
        table = ~masks.grown(carried, self._rim)[window]
        if table.mean() < 0.5:
            return last
        return np.asarray(np.median(flow(before[window], image[window])[table], axis=0))

    def _trajectory(self) -> Iterator[tuple[Floats, float]]:
        """Yields the object's centre and its size relative to the first frame. Occlusion changes neither."""
        anchor = self._track[0]
        centre, zoom = masks.centre_of(anchor), 1.0
        for row in range(len(self._track)):
            mask = self._track[row]
            if mask.any() and (mask & masks.grown(anchor, 1)).sum() < _RESTING_SHARE * mask.sum():
                anchor, centre = mask, masks.centre_of(mask)
            if mask.any() and self._backdrop is None:
                anchor, centre = mask, masks.centre_of(mask)
                zoom += (masks.size_of(mask) / self._size - zoom) / 2
            yield centre, zoom
