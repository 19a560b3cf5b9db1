"""Encodes first frames, whether they are in a study or were sampled from another dataset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import PIL.Image

from robot_stack.core.images import decode_jpeg
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image
from robot_stack.vision.encoders import IMAGE_ENCODERS, TEXT_ENCODER, Encoder, Vectors
from robot_stack.vision.vectors import Vectoriser, digest

_THUMBNAIL_PX = 160


class Frame(Protocol):
    @property
    def name(self) -> str:
        """Its episode's name."""

    def jpeg(self) -> bytes: ...

    def image(self) -> Image: ...


@dataclass(frozen=True)
class EncodedFrame:
    name: str
    content: bytes

    def jpeg(self) -> bytes:
        return self.content

    def image(self) -> Image:
        return decode_jpeg(self.content)


def find_encoders(
    image_encoders: Sequence[str], text_encoder: str | None, listener: Listener, *, has_images: bool
) -> tuple[list[Encoder], Encoder]:
    """The encoders that were named, or else the default ones."""
    listener(Progress(0, 0, "finding the encoders, which are downloaded on first use"))
    names = dict.fromkeys(image_encoders or IMAGE_ENCODERS) if has_images else {}
    image_models = [Encoder.find(name, "--image-encoder") for name in names]
    return image_models, Encoder.find(text_encoder or TEXT_ENCODER, "--text-encoder")


def thumbnail(frame: Frame) -> Image:
    image = PIL.Image.fromarray(frame.image())
    image.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    return np.asarray(image)


def concatenate_features(parts: Sequence[Vectors]) -> Vectors:
    """Joins the unit vectors of several encoders or image slots into one, with the same weight for each."""
    joined = np.hstack(parts)
    joined /= math.sqrt(len(parts))
    return joined


def frame_vectors(frames: Sequence[Frame], encoders: Sequence[Encoder], vectoriser: Vectoriser) -> Vectors:
    keys = []
    for frame in frames:
        vectoriser.listener(Progress(0, 0, f"reading {frame.name}"))
        keys.append(digest(frame.jpeg()))
    by_key = dict(zip(keys, frames, strict=True))
    return concatenate_features(
        [vectoriser.vectors(keys, lambda key: by_key[key].image(), each, "frames") for each in encoders]
    )
