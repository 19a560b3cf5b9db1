"""Projects the planned positions of a scene's objects into each calibrated camera's image."""

import functools
import math
from typing import Any

from robot_stack.analysis.metrics.marks import pixel_of
from robot_stack.analysis.metrics.shortcut_score import PLATE
from robot_stack.design.scene import PLATE_RADIUS_M, Placement, Scene
from robot_stack.robot.calibration import Calibration

_BOX_M = [(0.034, 0.024), (0.034, -0.024), (-0.034, -0.024), (-0.034, 0.024)]
"""The corners of an object's outline. Its long side shows the object's planned orientation."""
_RING_M = [
    (PLATE_RADIUS_M * math.cos(step * math.tau / 24), PLATE_RADIUS_M * math.sin(step * math.tau / 24))
    for step in range(24)
]


def outlines(scene: Scene, calibration: Calibration, table_m: float) -> list[dict[str, Any]]:
    """Returns a polygon for the plate and each object, in fractions of the image's width and height."""
    placements = [
        (PLATE, scene.plate, True),
        *((name, place, False) for name, place in scene.objects.items()),
    ]
    return [
        {
            "name": name,
            "isTarget": name == scene.target,
            "points": _outline(place, is_round, calibration, table_m),
        }
        for name, place, is_round in placements
    ]


@functools.lru_cache(maxsize=256)
def _outline(place: Placement, is_round: bool, calibration: Calibration, table_m: float) -> list[list[float]]:
    cos, sin = math.cos(place.yaw_rad), math.sin(place.yaw_rad)
    pixels = (
        pixel_of(calibration, (place.x_m + cos * x - sin * y, place.y_m + sin * x + cos * y, table_m))
        for x, y in (_RING_M if is_round else _BOX_M)
    )
    return [
        [round((u + 0.5) / calibration.width, 4), round((v + 0.5) / calibration.height, 4)] for u, v in pixels
    ]
