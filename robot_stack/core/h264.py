"""H.264 as one packet for each frame, so that frames can be stored in rows and read in any order.

Colours are JPEG's full-range YCbCr. OpenCV converts them, as FFmpeg's default darkens an image by a level.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from robot_stack.core import extras
from robot_stack.core.types import Image

if TYPE_CHECKING:
    import av

KEYFRAME_EVERY = 12
"""Reading one frame decodes up to this many."""

_X264_OPTIONS = {
    "preset": "medium",
    "tune": "psnr",
    "crf": "20.1",
    "x264-params": "chroma-qp-offset=-2:trellis=2:deblock=1,1",  # A higher RGB PSNR for the same size.
    "qmax": "26",  # Bounds the error in fast motion, where x264 would save bits because people see less.
    "g": str(KEYFRAME_EVERY),
    "bf": "0",  # Without B-frames, packet n is frame n.
    "threads": "1",
    "color_range": "pc",
    "colorspace": "bt470bg",
}
_NOMINAL_PERIOD_S = Fraction(1, 30)
"""x264's quality depends on the frame rate, so it is always told the same one."""


@dataclass(frozen=True)
class Packet:
    content: bytes
    is_keyframe: bool


def encode(images: Iterable[Image]) -> Iterator[Packet]:
    """Yields one packet for each image. The images may have any size, and it may change."""
    import av

    for (height, width, _), run in itertools.groupby(images, np.shape):
        pixel_format = "yuv444p" if height % 2 or width % 2 else "yuv420p"  # 4:2:0 needs even sides.
        codec = av.CodecContext.create("libx264", "w")
        codec.width, codec.height, codec.pix_fmt = width, height, pixel_format
        codec.time_base, codec.framerate = _NOMINAL_PERIOD_S, 1 / _NOMINAL_PERIOD_S
        codec.options = dict(_X264_OPTIONS)
        frames = (_to_frame(image, pixel_format, number) for number, image in enumerate(run))
        for frame in itertools.chain(frames, [None]):  # None flushes the encoder.
            yield from (Packet(bytes(packet), packet.is_keyframe) for packet in codec.encode(frame))


def decode(runs: Iterable[Iterable[bytes]]) -> Iterator[Image]:
    """Decodes each run of packets, and yields the image that it ends on. Raises ValueError for a bad packet.

    A run starts at a keyframe, or goes on from the run before. An empty run repeats the last image.
    """
    extras.require("lerobot")
    import av

    codec = av.CodecContext.create("h264", "r")
    codec.thread_count = 1
    for run in runs:
        for packet in run:
            try:
                (frame,) = codec.decode(av.Packet(packet))
            except (av.FFmpegError, ValueError):
                raise ValueError("a frame is not valid H.264") from None
        yield _to_image(frame)


def _to_frame(image: Image, pixel_format: str, number: int) -> "av.VideoFrame":
    import av

    frame = av.VideoFrame(image.shape[1], image.shape[0], pixel_format)
    frame.pts = number
    y, cr, cb = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
    for plane, channel in zip(_planes(frame), (y, cb, cr), strict=True):
        # The cubic filter nearly undoes the linear one with which a JPEG's colours were enlarged.
        plane[:] = cv2.resize(channel, plane.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return frame


def _to_image(frame: "av.VideoFrame") -> Image:
    y, cb, cr = (cv2.resize(plane, (frame.width, frame.height)) for plane in _planes(frame))
    return np.asarray(cv2.cvtColor(cv2.merge([y, cr, cb]), cv2.COLOR_YCrCb2RGB), np.uint8)


def _planes(frame: "av.VideoFrame") -> list[NDArray[np.uint8]]:
    """Views of the Y, Cb and Cr planes, without the padding at the end of each line."""
    return [
        np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
        for plane in frame.planes
    ]
