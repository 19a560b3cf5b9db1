"""A camera's optics as a file: ROS's camera_info YAML, and the YAML that OpenCV writes."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from robot_stack.core.errors import InputError, unknown
from robot_stack.core.types import Floats
from robot_stack.core.yaml_file import YamlFile
from robot_stack.robot.calibration import Intrinsics

_MATRIX_KEYS = ("camera_matrix", "cameraMatrix")
_DISTORTION_KEYS = ("distortion_coefficients", "dist_coeffs", "distCoeffs")
_MODELS = ("plumb_bob", "rational_polynomial")
_FISHEYES = ("equidistant", "fisheye", "kannala_brandt")
_MAX_SIDE_PX = 65_536
_MAX_SKEW = 1e-3
"""Of the focal length. Less than this moves no pixel of a 640x480 image by more than a quarter."""
_REDO = "calibrate the camera with `robot-stack calibrate intrinsics`"


def read_camera_info(path: Path) -> Intrinsics:
    """The optics of the raw image. The file's rectification and projection are not used."""
    file = _File(path)
    model = _model(file)
    key, matrix = file.matrix(_MATRIX_KEYS)
    if not any(matrix):
        raise file.error(key, f"{key} is all zeros, as for a camera that was never calibrated; {_REDO}.")
    if not _is_pinhole(matrix):
        raise file.error(key, f"{key} is not [fx, 0, cx, 0, fy, cy, 0, 0, 1] with fx and fy over 0; fix it.")
    fx, _, cx, _, fy, cy = matrix[:6]
    width, height = file.side("image_width"), file.side("image_height")
    if not (0 < cx < width and 0 < cy < height):
        raise file.error(
            key,
            f"the principal point ({cx:g}, {cy:g}) lies outside the {width}x{height} image; "
            "give the size at which the camera was calibrated.",
        )
    distortion = _distortion(file, model)
    return Intrinsics(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, distortion=distortion)


def format_camera_info(intrinsics: Intrinsics, camera_name: str) -> bytes:
    def block(matrix: Floats) -> dict[str, object]:
        return {"rows": matrix.shape[0], "cols": matrix.shape[1], "data": matrix.ravel().tolist()}

    content = {
        "image_width": intrinsics.width,
        "image_height": intrinsics.height,
        "camera_name": camera_name,
        "camera_matrix": block(intrinsics.matrix),
        "distortion_model": intrinsics.distortion_model,
        "distortion_coefficients": block(np.array([intrinsics.distortion])),
        "rectification_matrix": block(np.eye(3)),
        "projection_matrix": block(np.column_stack([intrinsics.matrix, np.zeros(3)])),
    }
    return yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=1000).encode()


class _File:
    """Numbers from a file, and errors that name their line."""

    def __init__(self, path: Path) -> None:
        self._path, self._yaml = path, YamlFile(path)
        assert isinstance(self._yaml.content, dict)
        self.content: dict[str, object] = self._yaml.content

    def error(self, key: str, message: str) -> InputError:
        line = self._yaml.line_of([key])
        return InputError(f"{self._path}, line {line}: {message}" if line else f"{self._path}: {message}")

    def side(self, key: str) -> int:
        pixels = self._number(key, self.content[self._present([key])])
        if not (pixels.is_integer() and 0 < pixels <= _MAX_SIDE_PX):
            raise self.error(key, f"{key} is {pixels:g}; give the image's size in whole pixels.")
        return int(pixels)

    def matrix(self, spellings: Sequence[str]) -> tuple[str, list[float]]:
        """The key that the file uses, and its numbers row by row."""
        key = self._present(spellings)
        block = self.content[key]
        data = block.get("data") if isinstance(block, dict) else block
        if not isinstance(data, list):
            raise self.error(key, f"{key} holds no list of numbers; give it `data: [...]`.")
        rows = (row if isinstance(row, list) else [row] for row in data)
        numbers = [self._number(key, item) for row in rows for item in row]
        if isinstance(block, dict) and "rows" in block and "cols" in block:
            count = self._number(key, block["rows"]) * self._number(key, block["cols"])
            if count != len(numbers):
                raise self.error(
                    key, f"{key} has {len(numbers)} numbers, but its rows and cols make {count:g}; fix it."
                )
        return key, numbers

    def _present(self, spellings: Sequence[str]) -> str:
        for key in spellings:
            if key in self.content:
                return key
        raise InputError(f"{self._path} has no {spellings[0]}; add it, or {_REDO}.")

    def _number(self, key: str, text: object) -> float:
        try:
            number = float(text) if isinstance(text, str) else math.nan
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(key, f"{key} holds {str(text or '')[:40]!r}; write a number such as 452.5.")
        return number


def _is_pinhole(matrix: Sequence[float]) -> bool:
    if len(matrix) != 9:
        return False
    fx, skew, _, zero, fy, _, *last_row = matrix
    return min(fx, fy) > 0 and abs(skew) <= _MAX_SKEW * fx and zero == 0 and last_row == [0, 0, 1]


def _model(file: _File) -> str | None:
    """The distortion model, if the file names one."""
    model = str(file.content.get("distortion_model") or "").lower()
    flag = file.content.get("fisheye_model")  # From OpenCV's calibration tutorial.
    if model in _FISHEYES or flag == "1":
        raise file.error(
            "distortion_model" if model else "fisheye_model",
            f"this is a fisheye (equidistant) calibration, and only pinhole models are read; {_REDO}.",
        )
    if model and model not in _MODELS:
        raise file.error("distortion_model", unknown("distortion model", model, _MODELS))
    return model or ("plumb_bob" if flag == "0" else None)


def _distortion(file: _File, model: str | None) -> tuple[float, ...]:
    key, values = file.matrix(_DISTORTION_KEYS)
    if len(values) == 4 and model is None and any(values):
        raise file.error(
            key, "four coefficients could be a fisheye's; if they are not, add `distortion_model: plumb_bob`."
        )
    if len(values) not in (0, 4, 5, 8, 12, 14):
        raise file.error(key, f"{key} has {len(values)} numbers; give 5, or 8 for rational_polynomial.")
    if any(values[8:]):
        raise file.error(key, f"{key} has thin-prism or tilt terms, which ROS's models lack; {_REDO}.")
    return tuple([*values, *[0.0] * 5][: 8 if len(values) >= 8 else 5])
