"""Distances between unit vectors, computed in blocks so that memory stays bounded."""

from collections.abc import Iterator

import numpy as np

from robot_stack.core.types import Floats, Integers
from robot_stack.vision.encoders import Vectors

_BLOCK = 256


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def sample(count: int, most: int, seed: int = 0) -> Integers:
    """All rows, or `most` of them at random. They are the same on every run."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def normalised(vectors: Vectors) -> Floats:
    """Unit vectors in double precision, because a high temperature magnifies rounding errors."""
    doubles = vectors.astype(np.float64)
    doubles /= np.linalg.norm(doubles, axis=1, keepdims=True)
    return doubles


def squared_distances(first: Floats, second: Floats) -> Floats:
    return np.maximum(2 - 2 * (first @ second.T), 0)
