"""The vectors of demos' first frames."""

import math
from collections.abc import Sequence

import numpy as np

from robot_stack.core.progress import Progress
from robot_stack.core.types import Image
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode import EpisodeFile, checked_rows, reading
from robot_stack.vision.cache import digest
from robot_stack.vision.encoders import Encoder, Vectors
from robot_stack.vision.vectors import Vectoriser


def first_frame(entry: CatalogueEntry) -> Image:
    (image,) = EpisodeFile.open(entry.path).images(entry.camera, [0])
    return image


def side_by_side(parts: Sequence[Vectors]) -> Vectors:
    """Each encoder has the same weight, whatever its width."""
    joined = np.hstack(parts)
    joined /= math.sqrt(len(parts))
    return joined


def frame_vectors(
    entries: Sequence[CatalogueEntry], encoders: Sequence[Encoder], vectoriser: Vectoriser
) -> Vectors:
    keys = []
    for entry in entries:
        vectoriser.listener(Progress(0, 0, f"reading {entry.name}"))
        with reading(entry.path) as file:
            (jpeg,) = checked_rows(file[f"cameras/{entry.camera}"], "jpeg", [0])
        keys.append(digest(jpeg))
    by_key = dict(zip(keys, entries, strict=True))
    return side_by_side(
        [vectoriser.vectors(keys, lambda key: first_frame(by_key[key]), each, "frames") for each in encoders]
    )
