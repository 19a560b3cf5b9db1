"""Reads a source's images one at a time, and converts each to a JPEG with the right colours."""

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
"""The channel order of the arrays in the source's recorder."""

RawImage = Image | bytes
"""Pixels, or a JPEG or PNG file."""

MAX_SIDE_PX = 8192

_JPEG_START, _PNG_START = b"\xff\xd8", b"\x89PNG"


@dataclass(frozen=True)
class SourceCamera:
    images: Callable[[], Generator[RawImage, None, None]]
    """Yields one image for each step, or raises an InputError."""
    depths: Callable[[], Generator[Depth, None, None]] | None = None
    coded_as_bgr: bool = False
    """True if OpenCV encoded the files. It assumes BGR, so RGB arrays were stored with swapped colours."""

    def pixels(self, image: RawImage, colour: Colour) -> Image:
        pixels = _decode(image) if isinstance(image, bytes) else image
        return np.ascontiguousarray(pixels[..., ::-1] if self._swaps(colour) else pixels)

    def jpeg(self, image: RawImage, colour: Colour) -> bytes:
        pixels = self.pixels(image, colour)  # Decoding also checks a JPEG that is kept as it is.
        if isinstance(image, bytes) and image.startswith(_JPEG_START) and not self._swaps(colour):
            return image
        return encode_jpeg(pixels)

    def _swaps(self, colour: Colour) -> bool:
        return (colour == "bgr") != self.coded_as_bgr


def is_image_file(content: bytes) -> bool:
    return content.startswith((_JPEG_START, _PNG_START))


def is_black(image: RawImage) -> bool:
    """False for a bad file too, which is reported only if its camera is imported."""
    try:
        return not (_decode(image) if isinstance(image, bytes) else image).any()
    except InputError:
        return False


def check_size(height: int, width: int) -> None:
    if not (0 < height <= MAX_SIDE_PX and 0 < width <= MAX_SIDE_PX):
        raise InputError(
            f"its images are {width} x {height}, and a side can be 1 to {MAX_SIDE_PX} pixels; "
            "scale them down."
        )


def _decode(coded: bytes) -> Image:
    try:
        with PIL.Image.open(io.BytesIO(coded), formats=("JPEG", "PNG")) as file:
            check_size(file.height, file.width)
            return np.asarray(file.convert("RGB"))
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        raise InputError(
            "one of its images is not a whole JPEG or PNG; give --no-video, or leave the episode out."
        ) from None
