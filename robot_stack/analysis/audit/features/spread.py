"""Diversity, disparity and their ratio, as base-10 logarithms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robot_stack.analysis.audit.features.clustering import SMALLEST
from robot_stack.analysis.audit.features.distances import blocks, normalised, sample, squared_distances
from robot_stack.core.types import Floats, Integers
from robot_stack.design.columns import Column
from robot_stack.vision.encoders import Vectors

TEMPERATURES = (1, 2, 5, 10, 20, 50, 100)
"""The least similarity, exp(-4 t), must stay well within double precision, which ends near t = 175."""
HEADLINE = 20
MOST_DEMOS = 8000


@dataclass(frozen=True)
class DispersionScores:
    temperature: int
    log10_diversity: float | None
    """None unless some sub-dataset has two demos."""
    log10_disparity: float | None
    """None unless there are two sub-datasets."""
    log10_ratio: float | None


@dataclass(frozen=True)
class Dispersion:
    demos: int
    demos_used: int
    curve: list[DispersionScores]
    log10_diversities: dict[str, float]
    """At the headline temperature, for each sub-dataset with two demos or more."""

    @property
    def headline(self) -> DispersionScores:
        return self.curve[TEMPERATURES.index(HEADLINE)]


def measure_dispersion(vectors: Vectors, groups: Column, most: int = MOST_DEMOS) -> Dispersion:
    """Diversity and disparity at each temperature. Every sub-dataset has the same weight."""
    members = _even_sample(groups, most)
    sizes = np.array([len(rows) for rows in members.values()])
    within, across = _similarities(normalised(vectors[np.concatenate(list(members.values()))]), sizes)
    paired = sizes > 1

    curve = []
    for temperature, inside, between in zip(TEMPERATURES, within, across, strict=True):
        diversity = _log_inverse(inside[paired].mean()) if paired.any() else None
        disparity = _log_inverse(between) if len(sizes) > 1 else None
        ratio = None if diversity is None or disparity is None else disparity - diversity
        curve.append(DispersionScores(temperature, diversity, disparity, ratio))
    headline = zip(members, within[TEMPERATURES.index(HEADLINE)], paired, strict=True)
    diversities = {name: _log_inverse(mean) for name, mean, has_pairs in headline if has_pairs}
    return Dispersion(len(vectors), int(sizes.sum()), curve, diversities)


def too_small(sizes: Integers) -> NDArray[np.bool_]:
    """Which sub-datasets to ignore, so that a mistyped instruction does not count as a whole one."""
    return np.asarray((sizes < SMALLEST) & ((sizes >= SMALLEST).sum() > 1))


def _even_sample(groups: Column, most: int) -> dict[str, Integers]:
    """Samples at most `most` demos, thinning the largest sub-datasets first and keeping two of each."""
    members = list(groups.members().items())
    if np.minimum(groups.sizes, 2).sum() > most:
        members = [members[place] for place in sample(len(members), most // 2)]
    cap = _cap([len(rows) for _, rows in members], most)
    return {name: rows[sample(len(rows), cap, seed)] for seed, (name, rows) in enumerate(members)}


def _cap(sizes: Sequence[int], most: int) -> int:
    """The largest share for one sub-dataset that keeps the total within `most`."""
    for done, size in enumerate(sorted(sizes)):
        share = most // (len(sizes) - done)
        if size > share:
            return share
        most -= size
    return max(sizes)


def _similarities(vectors: Floats, sizes: Integers) -> tuple[Floats, Floats]:
    """Mean exp(-t |a - b|²) at each temperature: within each sub-dataset, and across pairs of them."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    weight = 1 / sizes[group]
    within, across = np.zeros((len(TEMPERATURES), len(sizes))), np.zeros(len(TEMPERATURES))
    for block in blocks(len(vectors)):
        onwards = slice(block.start, None)
        distances = squared_distances(vectors[block], vectors[onwards])
        distances[np.tril_indices(len(distances))] = np.inf  # Each pair once, and no demo with itself.
        together = group[block, None] == group[onwards]
        for row, temperature in enumerate(TEMPERATURES):
            similarity = np.exp(-temperature * distances)
            np.add.at(within[row], group[block], similarity.sum(axis=1, where=together))
            similarity[together] = 0
            across[row] += weight[block] @ similarity @ weight[onwards]
    return within / _pairs(sizes), across / _pairs(np.array(len(sizes)))


def _pairs(counts: Integers) -> Integers:
    """The number of pairs, but at least 1 so that it can be divided by."""
    return np.maximum(counts * (counts - 1) // 2, 1)


def _log_inverse(similarity: float) -> float:
    return max(0.0, -math.log10(similarity))
