"""Depth as FFV1, a lossless video codec. Each packet stands alone, and is about half the size of a PNG."""

import numpy as np

from robot_stack.core import extras
from robot_stack.core.types import Depth

_OPTIONS = {"level": "1", "coder": "range_tab"}  # Level 1 has its header in the packet.


def encode(depth_mm: Depth) -> bytes:
    import av

    codec = av.CodecContext.create("ffv1", "w")
    codec.height, codec.width = depth_mm.shape
    codec.pix_fmt, codec.options, codec.thread_count = "gray16le", dict(_OPTIONS), 1
    (packet,) = codec.encode(av.VideoFrame.from_ndarray(depth_mm, format="gray16le"))
    return bytes(packet)


def decode(packet: bytes, height: int, width: int) -> Depth:
    """A packet does not hold its size. Raises ValueError for a bad one."""
    extras.require("lerobot")
    import av

    codec = av.CodecContext.create("ffv1", "r")
    codec.height, codec.width, codec.thread_count = height, width, 1
    try:
        (frame,) = codec.decode(av.Packet(packet))
    except (av.FFmpegError, ValueError):
        raise ValueError("a depth frame is not valid FFV1") from None
    return np.array(frame.to_ndarray(), np.uint16)
