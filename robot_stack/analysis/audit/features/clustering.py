"""Clusters embeddings into fragments that clear gaps separate. The number of fragments is not given."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from robot_stack.analysis.audit.features.distances import blocks, normalised, sample, squared_distances
from robot_stack.core.types import Floats, Integers
from robot_stack.vision.encoders import Vectors

SMALLEST = 5
MOST_DEMOS = 2500

_NEIGHBOUR = 10
_CLEAR_GAP = 1.25
"""A gap is clear if it is this many times the neighbour spacing of the sparser cluster."""
_LEAST_GAP = 0.15
"""The smallest gap between unit vectors. It keeps nearly equal images in one cluster."""


def cluster(vectors: Vectors, most: int = MOST_DEMOS) -> Integers:
    """Each demo's fragment, largest first. A demo outside the sample joins its nearest neighbour's."""
    if len(vectors) < 2 * SMALLEST:
        return np.zeros(len(vectors), np.int64)
    rows = sample(len(vectors), most)
    chosen = vectors[rows]
    parts = _separate(np.sqrt(squared_distances(normalised(chosen), normalised(chosen))))
    if len(rows) < len(vectors):
        nearest = [(vectors[block] @ chosen.T).argmax(axis=1) for block in blocks(len(vectors))]
        parts = parts[np.concatenate(nearest)]
    ranks: Integers = np.argsort(np.argsort(-np.bincount(parts), kind="stable"))
    return ranks[parts]


def _separate(distances: Floats) -> Integers:
    """Merges clusters along the minimum spanning tree, until only clear gaps are left."""
    tree = minimum_spanning_tree(np.triu(distances + 1, 1)).tocoo()  # To scipy, a length of 0 is no link.
    ends = np.stack([tree.row, tree.col])[:, np.argsort(tree.data, kind="stable")]
    gaps = distances[ends[0], ends[1]]
    joined = _links_of_small_parts(ends, len(distances)) | (gaps < _LEAST_GAP)
    while True:
        links = coo_matrix((np.ones(joined.sum()), tuple(ends[:, joined])), shape=distances.shape)
        count, parts = connected_components(links, directed=False)
        spacings = np.array([_spacing(distances, np.flatnonzero(parts == part)) for part in range(count)])
        sides = parts[ends.T]
        unclear, side = np.nonzero(~joined[:, None] & (gaps[:, None] < _CLEAR_GAP * spacings[sides]))
        if not len(unclear):
            return np.asarray(parts, np.int64)
        # Merge one link for each cluster at a time, or a few outliers would join all that they touch.
        _, shortest = np.unique(sides[unclear, side], return_index=True)
        joined[unclear[shortest]] = True


def _links_of_small_parts(ends: Integers, count: int) -> NDArray[np.bool_]:
    """The shortest links that must be merged so that every cluster has at least `SMALLEST` demos."""
    parts = DisjointSet(range(count))
    needed = np.zeros(ends.shape[1], bool)
    for link, (first, second) in enumerate(ends.T.tolist()):
        if min(parts.subset_size(first), parts.subset_size(second)) < SMALLEST:
            needed[link] = parts.merge(first, second)
    return needed


def _spacing(distances: Floats, rows: Integers) -> float:
    """The median distance to a demo's tenth neighbour in its part, or to the farthest if there are fewer."""
    rank = min(_NEIGHBOUR, len(rows) - 1)
    return float(np.median(np.partition(distances[np.ix_(rows, rows)], rank)[:, rank]))
