"""One exported episode: a view of a demo, aligned to steps, trimmed and at a common image size."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from robot_stack.core.errors import InputError
from robot_stack.core.images import pad
from robot_stack.core.types import Image, Integers
from robot_stack.datasets.exporters.selection import CameraView
from robot_stack.datasets.steps import active_steps, align

Size = tuple[int, int]
"""Height and width."""


@dataclass(frozen=True)
class ExportClip:
    view: CameraView
    states: NDArray[np.float32]
    actions: NDArray[np.float32]
    frame_rows: Mapping[str, Integers]
    kept: range
    source_steps: int

    @classmethod
    def of(cls, view: CameraView, rate_hz: float, *, keep_idle: bool) -> "ExportClip":
        steps = align(view.episode, rate_hz, view.image_slots)
        count = len(steps.states)
        if not count:
            cameras = " or ".join(view.image_slots.values())
            raise InputError(
                f"{view.episode.path} ends before camera {cameras} begins; move it out of the study."
            )
        joints = view.episode.info.joints
        kept = range(count) if keep_idle else active_steps(steps.states, steps.actions, rate_hz, joints)
        states, actions = (values[kept].astype(np.float32) for values in (steps.states, steps.actions))
        frame_rows = {slot: rows[kept] for slot, rows in steps.frame_rows.items()}
        return cls(view, states, actions, frame_rows, kept, count)

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def instruction(self) -> str:
        return self.view.episode.info.instruction

    def camera_size(self, slot: str) -> Size:
        height, width, _ = self.view.episode.image(
            self.view.image_slots[slot], self.frame_rows[slot][0]
        ).shape
        return height, width

    def images(self, slot: str, size: Size, every: int = 1) -> Iterator[Image]:
        for image in self.view.episode.images(self.view.image_slots[slot], self.frame_rows[slot][::every]):
            yield fit(image, size)


def common_size(sizes: Collection[Size], *, even: bool) -> Size:
    """One size that all images can be padded to. Each spans its longer side, so π0 sees it unchanged."""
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
    return pad(np.asarray(cv2.resize(image, (width, height))), *size)


def _scaled(size: Size, side: int) -> Size:
    return max(1, round(size[0] * side / max(size))), max(1, round(size[1] * side / max(size)))
