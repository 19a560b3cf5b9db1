"""Loads and calls a user's own novel-view synthesis function."""

import functools
import importlib
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats, Image
from robot_stack.robot.calibration import Calibration

Camera = tuple[str, Calibration | None]
Render = Callable[[Image, Floats | None], Image]
"""Takes an image and its depth in metres, if it has any, and gives the view of another camera."""

_SIDES_PX = range(16, 4097)


def render_with(model: str, source: Camera, target: Camera, image: Image, depth_m: Floats | None) -> Image:
    """Calls the function that `model` names, and checks its answer. Each worker imports the function once."""
    function = load_function(model)
    try:
        view = np.asarray(function(image, depth_m, _described(*source), _described(*target)))
    except Exception as error:  # It is the user's code.
        raise InputError(f"--model {model} raised {error!r:.200}; fix it, and run this again.") from None
    is_rgb = view.dtype == np.uint8 and view.shape[2:] == (3,)
    if not (is_rgb and all(side in _SIDES_PX for side in view.shape[:2])):
        raise InputError(
            f"--model {model} gave {view.dtype} of shape {view.shape}; "
            "it must give RGB as uint8 (height, width, 3), of 16 to 4,096 pixels a side."
        )
    return view


def _described(name: str, calibration: Calibration | None) -> dict[str, Any]:
    if calibration is None:
        return {"name": name}
    return {
        "name": name,
        "width": calibration.width,
        "height": calibration.height,
        "matrix": calibration.matrix,
        "distortion": np.array(calibration.distortion),
        "camera_to_base": np.array(calibration.camera_to_base),
    }


@functools.cache
def load_function(text: str) -> Callable[..., object]:
    place, _, name = text.rpartition(":")
    if not (place and name.isidentifier()):
        raise InputError(f"--model {text!r:.120} names no function; give MODULE:NAME or FILE.py:NAME.")
    try:
        is_file = Path(place).suffix == ".py"
        found = (runpy.run_path(place) if is_file else vars(importlib.import_module(place))).get(name)
    except Exception as error:  # It is the user's code.
        raise InputError(
            f"--model: {place} does not load ({error!r:.200}); check its name and its imports."
        ) from None
    if not callable(found):
        raise InputError(f"--model: {place} has no function {name!r}; check the name.")
    function: Callable[..., object] = found
    return function
