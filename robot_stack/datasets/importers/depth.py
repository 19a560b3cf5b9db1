"""Converts a source's depth images to the whole millimetres that an episode stores."""

import io
import re
from collections.abc import Callable, Collection, Generator
from contextlib import closing
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from robot_stack.core.errors import InputError
from robot_stack.core.types import Depth
from robot_stack.datasets.importers.images import check_size

RawDepths = Callable[[], Generator[NDArray[Any] | bytes, None, None]]
"""Yields each step's depth as an array, or as a PNG or TIFF file."""

MM_PER_UNIT = {"m": 1000.0, "mm": 1.0}
NOTE = (
    "Depth is stored in millimetres. Unless the source gives a unit, integers are taken as millimetres, and "
    "floats as metres if they are mostly under 50. Nothing says that depth is aligned with colour."
)

_MOST_METRES = 50
_MOST_MM = np.iinfo(np.uint16).max
_MODALITIES = {"observation", "observations", "image", "images", "depth", "depths", "rgb", "color", "colour"}


def has_distances(depths: RawDepths) -> bool:
    """False for 8-bit images, which show depth on some scale that is not stored."""
    with closing(depths()) as rows:
        return _array(next(rows, b"")).dtype.itemsize > 1


def eight_bit_note(key: str) -> str:
    return f"{key} has 8-bit images, which hold no distances, so it is left out."


def in_millimetres(depths: RawDepths, mm_per_unit: float | None = None) -> Generator[Depth, None, None]:
    """Yields each image, with 0 where there is no reading. The first one with readings decides the unit."""
    for image in map(_array, depths()):
        values = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
        if mm_per_unit is None and (values > 0).any():
            is_metres = image.dtype.kind == "f" and np.median(values[values > 0]) < _MOST_METRES
            mm_per_unit = MM_PER_UNIT["m" if is_metres else "mm"]
        values = np.rint(values * (mm_per_unit or 1))
        yield np.where((values > 0) & (values <= _MOST_MM), values, 0).astype(np.uint16)


def camera_of(key: str, cameras: Collection[str]) -> str | None:
    """The colour camera that a depth stream belongs to: `top` or `top_rgb` for `top_depth`."""
    place = _place(key)
    fitting = [camera for camera in cameras if _place(camera) == place or not place]
    return fitting[0] if len(fitting) == 1 else None


def _place(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", name.lower()) if word not in _MODALITIES]


def _array(depth: NDArray[Any] | bytes) -> NDArray[Any]:
    image = _decode(depth) if isinstance(depth, bytes) else depth
    if image.ndim == 3:  # One channel, first or last, or the same one three times.
        image = image[0] if len(image) == 1 else image[..., 0]
    if image.ndim != 2 or image.dtype.kind not in "fiu":
        raise InputError(
            f"its depth is {image.dtype} of the shape {image.shape}, not images; give --no-video."
        )
    return image


def _decode(coded: bytes) -> NDArray[Any]:
    try:
        with PIL.Image.open(io.BytesIO(coded), formats=("PNG", "TIFF", "JPEG")) as file:
            check_size(file.height, file.width)
            return np.asarray(file)
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        raise InputError("one of its depth images is not a whole PNG or TIFF; give --no-video.") from None
