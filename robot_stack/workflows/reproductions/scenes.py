"""The scene layouts, cameras and training config that the reproductions share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.drivers.mujoco.spec import SimCameraSpec
from robot_stack.policies.keypose.config import KeyposeConfig

TRAIN_CONFIG = KeyposeConfig()
"""The demo's. It was tuned on seeds 100 to 102, which are not among the default seeds."""

SPREAD_M = 0.075
"""The jitter of the objects' positions, at which a blind policy rarely succeeds."""
SIDES_M = [[0.28, 0.16], [0.28, -0.16]]

_AIM_M = (0.32, 0.0)
_ORBIT_M, _HEIGHT_M = 0.52, 0.42


def camera_at(degrees: float, width: int = 128, *, fov_deg: float = 44) -> SimCameraSpec:
    """Returns a camera on a circle around the table.

    At 0 degrees it faces the arm; positive is the arm's left.
    """
    turn = math.radians(degrees)
    place = (_AIM_M[0] + _ORBIT_M * math.cos(turn), _AIM_M[1] + _ORBIT_M * math.sin(turn), _HEIGHT_M)
    return SimCameraSpec(driver="sim", position_m=place, fov_deg=fov_deg, width=width, height=width * 3 // 4)


def spec_of(
    values: Mapping[str, Sequence[str]],
    cells: Mapping[Cell, int],
    held_out: Iterable[Cell],
    trials_per_cell: int = 10,
    **scene: Any,
) -> dict[str, Any]:
    """A study.yaml with the factors `object`, `viewpoint` and perhaps `background`."""
    return {
        "format_version": 1,
        "factors": {
            name: {"kind": "task" if name == "object" else "nuisance", "values": list(each)}
            for name, each in values.items()
        },
        "target_factor": "object",
        "camera_factor": "viewpoint",
        "background_factor": "background" if "background" in values else None,
        "instruction": "put the {object} on the plate",
        "scene": {"plate_m": [0.42, 0.0], "jitter_m": SPREAD_M, **scene},
        "cells": [{"factors": dict(cell), "count": count} for cell, count in cells.items()],
        "held_out": [dict(cell) for cell in held_out],
        "trials_per_cell": trials_per_cell,
        "trial_limit_s": 6,
    }


def cell_of(item: str, view: str, background: str | None = None) -> Cell:
    return Cell({"object": item, "viewpoint": view} | ({"background": background} if background else {}))


def demos_in(cells: Iterable[Cell], count: int) -> list[Slot]:
    return [Slot(cell, index) for cell in cells for index in range(count)]
