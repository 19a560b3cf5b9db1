"""Image encoding, decoding and resizing. OpenCV's BGR order stays inside this module."""

from typing import Literal

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Depth, Image

JPEG_QUALITY = 90

Resize = Literal["area", "openpi", "stretch"]


def from_bgr(pixels: cv2.typing.MatLike) -> Image:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), dtype=np.uint8)


def to_grey(image: Image) -> NDArray[np.uint8]:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)


def encode_jpeg(image: Image) -> bytes:
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def decode_jpeg(jpeg: bytes) -> Image:
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
    if pixels is None:
        raise RobotStackError("A camera frame is not a valid JPEG.")
    return from_bgr(pixels)


def brightness(jpeg: bytes) -> float:
    """A JPEG's mean brightness from 0 to 1, without a full decode. An invalid JPEG gives 0."""
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_8) if jpeg else None
    return 0.0 if pixels is None else float(pixels.mean()) / 255


def encode_depth(depth_mm: Depth) -> bytes:
    return cv2.imencode(".png", depth_mm, [cv2.IMWRITE_PNG_COMPRESSION, 1])[1].tobytes()


def decode_depth(png: bytes) -> Depth:
    depth_mm = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED) if png else None
    if depth_mm is None or depth_mm.ndim != 2:
        raise RobotStackError("A depth frame is not a valid PNG.")
    return np.asarray(depth_mm, np.uint16)


def fit_width(image: Image, width: int) -> Image:
    height = max(1, round(image.shape[0] * width / image.shape[1]))
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), dtype=np.uint8)


def pad(image: Image, height: int, width: int) -> Image:
    """Centres the image on a black canvas that is at least as large."""
    top, left = (height - image.shape[0]) // 2, (width - image.shape[1]) // 2
    canvas = np.zeros((height, width, 3), np.uint8)
    canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
    return canvas


def fit_image(image: Image, shape: tuple[int, int], resize: Resize = "area") -> Image:
    """Scales the image to fit a (height, width), centred on black unless it is to be stretched.

    "openpi" has openpi's filter and rounding, which π0 was trained with.
    """
    if image.shape[:2] == shape:
        return image
    if resize == "stretch":
        return np.asarray(cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA), np.uint8)
    if resize == "openpi":
        ratio = max(side / limit for side, limit in zip(image.shape, shape, strict=False))
        height, width = (max(1, int(side / ratio)) for side in image.shape[:2])
        resized = PIL.Image.fromarray(image).resize((width, height), PIL.Image.Resampling.BILINEAR)
        return pad(np.asarray(resized), *shape)
    scale = min(limit / side for side, limit in zip(image.shape, shape, strict=False))
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return pad(np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)), *shape)


def fit_square(image: Image, size: int) -> Image:
    return fit_image(image, (size, size))


def fit_square_as_openpi(image: Image, size: int) -> Image:
    return fit_image(image, (size, size), "openpi")
