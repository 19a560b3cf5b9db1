"""Writes H.264 video, for exports and reports."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from robot_stack.core.types import Image


def write_h264(file: Path | BinaryIO, images: Iterable[Image], rate_hz: int, **x264_options: str) -> None:
    """Writes an MP4 of the first image's size, rounded down to the even sides that H.264 needs."""
    import av

    # FFmpeg would take the start of a relative path such as "a:b" for a protocol.
    target = str(file.absolute()) if isinstance(file, Path) else file
    with av.open(target, "w", format="mp4") as container:
        options = {**x264_options, "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", rate=rate_hz, options=options)
        stream.pix_fmt = "yuv420p"
        for number, image in enumerate(images):
            if number == 0:
                stream.height, stream.width = (side - side % 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
