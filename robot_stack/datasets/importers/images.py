"""A source's images, one at a time, and how each becomes a JPEG in true colours."""

import io
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import PIL.Image

from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg
from robot_stack.core.types import Depth, Image

Colour = Literal["rgb", "bgr"]
"""The order of the channels in the arrays that the source's recorder held."""

Picture = Image | bytes
"""Pixels, or a JPEG or PNG file."""

MAX_SIDE_PX = 8192

_JPEG_START = b"\xff\xd8"


@dataclass(frozen=True)
class SourceCamera:
    images: Callable[[], Generator[Picture, None, None]]
    """Yields one for each step, or raises an InputError."""
    depths: Callable[[], Generator[Depth, None, None]] | None = None
    coded_as_bgr: bool = False
    """OpenCV coded the arrays as if they were BGR, so those that were RGB gave files in false colours."""

    def pixels(self, image: Picture, colour: Colour) -> Image:
        pixels = _decode(image) if isinstance(image, bytes) else image
        return np.ascontiguousarray(pixels[..., ::-1] if self._swaps(colour) else pixels)

    def jpeg(self, image: Picture, colour: Colour) -> bytes:
        pixels = self.pixels(image, colour)  # Also of a file that is kept, to prove it whole.
        if isinstance(image, bytes) and image.startswith(_JPEG_START) and not self._swaps(colour):
            return image
        return encode_jpeg(pixels)

    def _swaps(self, colour: Colour) -> bool:
        return (colour == "bgr") != self.coded_as_bgr


def check_size(height: int, width: int) -> None:
    if not (0 < height <= MAX_SIDE_PX and 0 < width <= MAX_SIDE_PX):
        raise InputError(
            f"its images are {width} x {height}, and a side can be 1 to {MAX_SIDE_PX} pixels; "
            "restore it from a copy."
        )


def _decode(coded: bytes) -> Image:
    try:
        with PIL.Image.open(io.BytesIO(coded), formats=("JPEG", "PNG")) as file:
            check_size(file.height, file.width)
            return np.asarray(file.convert("RGB"))
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        raise InputError(
            "one of its images is not a whole JPEG or PNG; restore it from a copy, or give --no-video."
        ) from None
