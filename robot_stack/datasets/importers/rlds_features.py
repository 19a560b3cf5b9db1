"""The features of an RLDS step, as `features.json` declares them, and how to decode each from a record."""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasPath, Field

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.importers.images import RawImage, check_size
from robot_stack.datasets.importers.source_files import check_has_data
from robot_stack.datasets.importers.tfrecord import Example

FEATURES_FILE = "features.json"


class _Tensor(Record):
    dimensions: tuple[int, ...] = Field((), validation_alias=AliasPath("shape", "dimensions"))
    dtype: str = "uint8"
    encoding: str = "none"


class _Node(Record):
    """A feature of TensorFlow Datasets. It has one of these, or none if it is of a kind that is not read."""

    members: "dict[str, _Node]" = Field({}, validation_alias=AliasPath("featuresDict", "features"))
    element: "_Node | None" = Field(None, validation_alias=AliasPath("sequence", "feature"))
    tensor: _Tensor | None = None
    image: _Tensor | None = None
    text: dict[str, Any] | None = None


@dataclass(frozen=True)
class StepFeature:
    key: str
    dtype: str
    shape: tuple[int, ...] = ()
    encoding: str = "none"
    """`none` for one flat list. With `bytes`, `zlib` or `image`, there is a string for each step."""

    @property
    def is_camera(self) -> bool:
        return self.dtype == "uint8" and self.shape[2:] == (3,) and "depth" not in self.key

    @property
    def is_numeric(self) -> bool:
        return self.dtype != "string" and self.encoding != "image" and min(self.shape, default=1) > 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rows(self, example: Example) -> NDArray[Any]:
        """Its numbers, with one flat row for each step."""
        if self.encoding == "none":
            return example.numbers(self._name).reshape(-1, self.size)
        dtype, rows = np.dtype(self.dtype), example.strings(self._name)
        if self.encoding == "zlib":
            rows = [zlib.decompressobj().decompress(row, self.size * dtype.itemsize) for row in rows]
        return np.frombuffer(b"".join(rows), dtype).reshape(len(rows), self.size)

    def images(self, example: Example) -> list[RawImage]:
        if self.encoding == "image":
            return list(example.strings(self._name))
        check_size(*self.shape[:2])
        return list(self.rows(example).astype(np.uint8).reshape(-1, *self.shape))

    def texts(self, example: Example) -> list[str]:
        """Each step's text. Language-Table stores its bytes as numbers, padded with zeros."""
        if self.dtype == "string":
            return [each.decode(errors="replace") for each in example.strings(self._name)]
        return [
            row[row != 0].astype(np.uint8).tobytes().decode(errors="replace") for row in self.rows(example)
        ]

    @property
    def _name(self) -> str:
        return f"steps/{self.key}"


def step_features(root: Path) -> dict[str, StepFeature]:
    """By key, as in `observation/state`. They are sorted, since the file's own order is arbitrary."""
    if not (root / FEATURES_FILE).is_file():
        raise InputError(f"it has no {FEATURES_FILE}; download that too, from beside its dataset_info.json.")
    check_has_data(root / FEATURES_FILE, FEATURES_FILE)
    steps = parse_record(_Node, (root / FEATURES_FILE).read_bytes(), FEATURES_FILE).members.get("steps")
    if steps is None or steps.element is None:
        raise InputError(
            f"its {FEATURES_FILE} declares no sequence `steps`, so it is not RLDS, or is from a very old "
            "TensorFlow Datasets; build it again as RLDS, with a current release."
        )
    return {each.key: each for each in _leaves(steps.element.members, "")}


def _leaves(members: Mapping[str, _Node], prefix: str) -> Iterator[StepFeature]:
    for name, node in sorted(members.items()):
        yield from _leaves(node.members, f"{prefix}{name}/")
        if node.text is not None:
            yield StepFeature(prefix + name, "string")
        elif stored := node.image or node.tensor:
            yield StepFeature(
                prefix + name, stored.dtype, stored.dimensions, "image" if node.image else stored.encoding
            )
