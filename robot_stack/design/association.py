"""How tightly two factors go together in a set of demos."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from scipy.cluster.hierarchy import DisjointSet

from robot_stack.design.cell import Cell

JointCounts = Mapping[tuple[str, str], int]
"""How many demos have each pair of values. Every count is positive."""


@dataclass(frozen=True)
class Association:
    task: str
    nuisance: str
    nmi: float
    components: int
    """Groups of values that no demo joins. With more than one, the nuisance gives the group away."""


def entropy_bits(counts: Iterable[int]) -> float:
    sizes = list(counts)
    total = sum(sizes)
    return math.fsum(size / total * math.log2(total / size) for size in sizes)


def nmi(joint: JointCounts) -> float:
    """2 I(u, v) / (H(u) + H(v)): 0 for independent or constant factors, 1 when each fixes the other."""
    rows: Counter[str] = Counter()
    columns: Counter[str] = Counter()
    for (row, column), count in joint.items():
        rows[row] += count
        columns[column] += count
    entropies = entropy_bits(rows.values()) + entropy_bits(columns.values())
    if entropies == 0:
        return 0.0
    total = rows.total()
    information = math.fsum(
        count / total * math.log2(count * total / (rows[row] * columns[column]))
        for (row, column), count in joint.items()
    )
    return min(1.0, max(0.0, 2 * information / entropies))


def components(joint: JointCounts) -> int:
    """Counts the connected parts of the graph in which a demo joins its two values."""
    groups = DisjointSet()
    for row, column in joint:
        ends = ("row", row), ("column", column)
        for end in ends:
            groups.add(end)
        groups.merge(*ends)
    return int(groups.n_subsets)


def associations(
    counts: Mapping[Cell, int], tasks: Sequence[str], nuisances: Sequence[str]
) -> list[Association]:
    """Measures every pair of a task factor and a nuisance factor, worst first."""
    found = []
    for task in tasks:
        for nuisance in nuisances:
            joint: Counter[tuple[str, str]] = Counter()
            for cell, count in counts.items():
                if count:
                    joint[cell[task], cell[nuisance]] += count
            found.append(Association(task, nuisance, nmi(joint), components(joint)))
    return sorted(found, key=lambda pair: -pair.nmi)


def worst_nmi(pairs: Iterable[Association]) -> float:
    return max((pair.nmi for pair in pairs), default=0.0)
