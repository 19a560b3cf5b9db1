"""Reads a camera's optics from a `sensor_msgs/CameraInfo` message."""

import math
from typing import Any

from robot_stack.core.errors import InputError
from robot_stack.robot.calibration import Intrinsics

_COEFFICIENTS = {"": 5, "plumb_bob": 5, "rational_polynomial": 8}
_FIX = "leave info_topic out, and run `robot-stack calibrate intrinsics`."


def intrinsics_of(message: Any, topic: str, size: tuple[int, int], *, rectified: bool) -> Intrinsics:
    """The optics of images with this (width, height). Rectified ones follow P, and raw ones K and D."""
    matrix, columns = (message.p, 4) if rectified else (message.k, 3)
    fx, cx, fy, cy = (float(matrix[index]) for index in (0, 2, columns + 1, columns + 2))
    model, distortion = ("", []) if rectified else (message.distortion_model, list(message.d))
    if not (min(fx, fy) > 0 and all(map(math.isfinite, (fx, fy, cx, cy, *distortion)))):
        raise InputError(f"{topic} has no focal length, as for a camera that was never calibrated; {_FIX}")
    if (message.width, message.height) != size:
        raise InputError(
            f"{topic} is for {message.width}x{message.height} images, not {size[0]}x{size[1]}; "
            f"give the colour image's camera_info, or {_FIX}"
        )
    if model not in _COEFFICIENTS or any(distortion[8:]):
        raise InputError(f"{topic} has a lens model ({model:.40}) that is not supported; {_FIX}")
    count = 8 if any(distortion[5:]) else _COEFFICIENTS[model]
    padded = (*distortion, *[0.0] * count)[:count]
    return Intrinsics(width=size[0], height=size[1], fx=fx, fy=fy, cx=cx, cy=cy, distortion=padded)
