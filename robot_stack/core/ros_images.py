"""Decodes `sensor_msgs/Image` and `sensor_msgs/CompressedImage` without ROS.

A message is any object with those types' fields, whether rclpy or a bag's reader made it.
"""

import io
import struct
from typing import Any

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg, from_bgr
from robot_stack.core.types import Depth, Image

_COLOUR: dict[str, tuple[str, int, int | None]] = {
    "rgb8": ("u1", 3, None),
    "bgr8": ("u1", 3, cv2.COLOR_BGR2RGB),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2RGB),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "mono8": ("u1", 1, cv2.COLOR_GRAY2RGB),
    "8UC1": ("u1", 1, cv2.COLOR_GRAY2RGB),
    "mono16": ("u2", 1, cv2.COLOR_GRAY2RGB),
    "yuyv": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "uyvy": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    # OpenCV names a Bayer pattern by its second row, and ROS by its first.
    "bayer_rggb8": ("u1", 1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": ("u1", 1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": ("u1", 1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": ("u1", 1, cv2.COLOR_BayerGB2RGB),
}
"""For each encoding: the type of a value, the values in a pixel, and OpenCV's conversion to RGB."""

_DEPTH = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
"""By REP 118, integers are millimetres and floats are metres."""

_DEPTH_HEADER = struct.Struct("<iff")
"""What image_transport puts before a depth's PNG: a format, and the two constants of inverse depth."""
_PNG_START, _JPEG_START, _JPEG_END = b"\x89PNG", b"\xff\xd8", b"\xff\xd9"


class DamagedImageError(InputError):
    """One message is incomplete or corrupt. The next one of its topic may be sound."""


def is_depth(message: Any) -> bool:
    """Whether the message can only be a depth image. `mono16` could be either, and counts as grey."""
    if _is_compressed(message):
        return "compressedDepth" in message.format or message.format.startswith(("16UC1", "32FC1"))
    return message.encoding in ("16UC1", "32FC1")


def to_rgb(message: Any) -> Image:
    """The pixels of a raw or compressed colour image."""
    if is_depth(message):
        raise InputError("it holds depth, and not colour; give the topic of the colour image.")
    if _is_compressed(message):
        pixels = _decompress(bytes(message.data), cv2.IMREAD_COLOR)
        return pixels if _is_swapped(message) else from_bgr(pixels)
    if message.encoding not in _COLOUR:
        raise InputError(
            f"its encoding {message.encoding!r:.40} is not supported; publish one of {', '.join(_COLOUR)}."
        )
    kind, channels, conversion = _COLOUR[message.encoding]
    pixels = _raw_pixels(message, kind, channels)
    if channels == 2 and message.width % 2:
        raise DamagedImageError(f"a {message.encoding} image has the odd width {message.width}.")
    if kind == "u2":
        pixels = (pixels >> 8).astype(np.uint8)
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)


def to_jpeg(message: Any) -> bytes:
    """A colour image as a JPEG. One that is a colour JPEG already keeps its bytes."""
    if _is_compressed(message) and not _is_swapped(message):
        content = bytes(message.data).rstrip(b"\0")  # usb_cam sends its whole buffer.
        if content.startswith(_JPEG_START):
            if _JPEG_END not in content:
                raise DamagedImageError("a JPEG is cut off.")
            if _jpeg_header(content).mode == "RGB":
                return content
    return encode_jpeg(to_rgb(message))


def jpeg_size(jpeg: bytes) -> tuple[int, int]:
    """The width and the height, without a decode."""
    return _jpeg_header(jpeg).size


def to_depth_mm(message: Any) -> Depth:
    """A raw or compressed depth image in millimetres. A pixel with no reading, or beyond 65 m, is 0."""
    if _is_compressed(message):
        depth = _compressed_depth(message)
    elif message.encoding in _DEPTH:
        depth = _raw_pixels(message, _DEPTH[message.encoding], 1)[..., 0]
    else:
        raise InputError(
            f"its encoding {message.encoding!r:.40} is no depth; give a topic of 16UC1 or 32FC1 images."
        )
    if depth.dtype.kind == "f":
        depth = np.rint(1000 * np.where((depth > 0) & (depth <= 65.535), depth, 0))
    return depth.astype(np.uint16)


def _is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def _is_swapped(message: Any) -> bool:
    """In image_transport's formats, this says that RGB pixels went to an encoder that expects BGR."""
    return "compressed rgb" in message.format


def _raw_pixels(message: Any, kind: str, channels: int) -> NDArray[Any]:
    """An array of (height, width, channels), without the padding at the end of each row."""
    stored = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    content, row_bytes = np.frombuffer(message.data, np.uint8), message.width * channels * stored.itemsize
    if not 0 < row_bytes <= message.step or not 0 < message.height * message.step <= len(content):
        raise DamagedImageError(
            f"{len(content)} bytes in rows of {message.step} do not make a "
            f"{message.width}x{message.height} {message.encoding} image."
        )
    rows = content[: message.height * message.step].reshape(message.height, message.step)[:, :row_bytes]
    values = np.ascontiguousarray(rows).view(stored).astype(kind, copy=False)
    return values.reshape(message.height, message.width, channels)


def _compressed_depth(message: Any) -> NDArray[Any]:
    if "rvl" in message.format:
        raise InputError("its depth is compressed as RVL; set the publisher's compressedDepth format to png.")
    content = bytes(message.data)
    start = content.find(_PNG_START, 0, _DEPTH_HEADER.size + len(_PNG_START))
    if start < 0 and "compressedDepth" not in message.format:
        raise InputError(
            f"its format {message.format!r:.60} holds no depth; give the raw or the compressedDepth topic."
        )
    values = _decompress(content[max(start, 0) :], cv2.IMREAD_UNCHANGED)
    if values.dtype != np.uint16 or values.ndim != 2:
        raise InputError("its PNG is no 16-bit depth; give the raw or the compressedDepth topic.")
    if not message.format.startswith("32FC1"):
        return values
    if start != _DEPTH_HEADER.size:
        raise DamagedImageError("a 32FC1 compressedDepth image lacks its header.")
    _, scale, offset = _DEPTH_HEADER.unpack_from(content)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(values > 0, scale / (values.astype(np.float64) - offset), 0)


def _decompress(content: bytes, flags: int) -> NDArray[Any]:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if pixels is None:
        raise DamagedImageError("a compressed image is no valid JPEG or PNG.")
    return pixels


def _jpeg_header(jpeg: bytes) -> PIL.Image.Image:
    try:
        return PIL.Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise DamagedImageError("a JPEG has no valid header.") from error
