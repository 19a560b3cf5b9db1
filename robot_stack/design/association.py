"""How strongly two factors are associated in a set of demos: NMI, connectivity and predictability."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csgraph

from robot_stack.core.types import Integers
from robot_stack.design.connectivity import weakest_links

_MOST_ENTRIES = 250_000
"""The weakest link is not searched for in a table with more entries than this."""


def entropy_bits(counts: Integers) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float((shares * np.log2(1 / shares)).sum())


@dataclass(frozen=True)
class ContingencyTable:
    """How many demos have each pair of a task value and a nuisance value. Only pairs that occur are held."""

    tasks: Integers
    nuisances: Integers
    counts: Integers

    @classmethod
    def of(cls, tasks: Integers, nuisances: Integers) -> "ContingencyTable":
        """Counts the pairs, given each demo's task code and nuisance code."""
        width = nuisances.max(initial=0) + 1
        pairs, counts = np.unique(tasks * width + nuisances, return_counts=True)
        return cls(pairs // width, pairs % width, counts)

    @property
    def task_counts(self) -> Integers:
        return np.bincount(self.tasks, self.counts).astype(np.int64)

    @property
    def nuisance_counts(self) -> Integers:
        return np.bincount(self.nuisances, self.counts).astype(np.int64)

    def nmi(self) -> float:
        """2 I(u, v) / (H(u) + H(v)): 0 for independent or constant factors, 1 when each fixes the other."""
        rows, columns, total = self.task_counts, self.nuisance_counts, self.counts.sum()
        if (entropies := entropy_bits(rows) + entropy_bits(columns)) == 0:
            return 0.0
        lifts = self.counts * float(total) / (rows[self.tasks] * columns[self.nuisances].astype(np.float64))
        return min(1.0, max(0.0, 2 * math.fsum(self.counts / total * np.log2(lifts)) / entropies))

    def groups(self) -> tuple[Integers, Integers]:
        """The connected component of each task value and of each nuisance value. Each demo is an edge."""
        height = len(self.task_counts)
        size = height + len(self.nuisance_counts)
        graph = coo_array((self.counts, (self.tasks, height + self.nuisances)), shape=(size, size))
        labels = csgraph.connected_components(graph, directed=False)[1]
        return labels[:height], labels[height:]

    def components(self) -> int:
        return len(np.unique(self.groups()[0][self.tasks])) if len(self.counts) else 0

    def weakest_link(self) -> int | None:
        """The fewest demos whose removal disconnects the graph. None if no cut exists or it is too large."""
        if self.components() > 1:
            return 0
        shape = len(self.task_counts), len(self.nuisance_counts)
        if not 0 < math.prod(shape) <= _MOST_ENTRIES:
            return None
        table = np.zeros(shape, np.int64)
        table[self.tasks, self.nuisances] = self.counts
        link = weakest_links(table[None])[0]
        return int(link) if np.isfinite(link) else None

    def accuracy(self) -> float:
        """The accuracy of predicting a demo's task from its nuisance value alone."""
        best = np.zeros(len(self.nuisance_counts), np.int64)
        np.maximum.at(best, self.nuisances, self.counts)
        return float(best.sum() / self.counts.sum())

    def baseline(self) -> float:
        """The accuracy of always predicting the commonest task."""
        return float(self.task_counts.max() / self.counts.sum())
