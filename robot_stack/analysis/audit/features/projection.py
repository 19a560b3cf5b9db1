"""The t-SNE map of the first frames."""

from dataclasses import dataclass

import numpy as np

from robot_stack.analysis.audit.features.distances import sample
from robot_stack.analysis.audit.features.labels import DemoLabels
from robot_stack.core.types import Floats
from robot_stack.vision.encoders import Vectors

MOST_DEMOS = 1500
TILES = 7
"""Thumbnails that fit along a side of the map."""

_FEWEST_DEMOS = 5
_PERPLEXITY = 30
_COMPONENTS = 50


@dataclass(frozen=True)
class MapPoint:
    episode: str
    sub_dataset: str
    x: float
    y: float
    """Both coordinates are from 0 to 1, on the same scale."""


def project(vectors: Vectors, demos: DemoLabels) -> list[MapPoint]:
    """Projects a sample of the demos. Returns no points if there are too few different images."""
    rows = sample(len(vectors), MOST_DEMOS)
    if len({vector.tobytes() for vector in vectors[rows]}) < _FEWEST_DEMOS:
        return []
    places = _tsne(vectors[rows])
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    places = places / np.ptp(places, axis=0).max() + 0.5
    return [
        MapPoint(demos.names[row], demos.groups.values[demos.groups.codes[row]], x, y)
        for row, (x, y) in zip(rows, places.round(4).tolist(), strict=True)
    ]


def landmarks(points: list[MapPoint]) -> list[MapPoint]:
    """The points that get a thumbnail, chosen so that no two thumbnails overlap."""
    chosen: list[MapPoint] = []
    for point in points:
        if all(max(abs(point.x - other.x), abs(point.y - other.y)) >= 1 / TILES for other in chosen):
            chosen.append(point)
    return chosen


def _tsne(vectors: Vectors) -> Floats:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    perplexity = min(_PERPLEXITY, (len(vectors) - 1) / 3)
    with threadpool_limits(1):  # With more, the order of its sums changes the map from run to run.
        reduced = PCA(min(_COMPONENTS, *vectors.shape), random_state=0).fit_transform(vectors)
        return np.asarray(TSNE(perplexity=perplexity, random_state=0).fit_transform(reduced), np.float64)
