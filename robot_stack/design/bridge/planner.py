"""The plans that can be asked for. Each is a count for every cell of the space."""

from dataclasses import dataclass

import numpy as np

from robot_stack.core.types import Integers
from robot_stack.design import connectivity
from robot_stack.design.bridge import exhaustive
from robot_stack.design.bridge.greedy import NEGLIGIBLE, Builder
from robot_stack.design.bridge.space import Space, merit, worst_nmi

DEMOS_PER_CELL = 20

_MOST_SAVINGS = 10
_NO_LIMIT = 10**9


@dataclass(frozen=True)
class Standing:
    """After some further demos. Each figure is that of the pair that is worst by it."""

    demos: int
    nmi: float
    components: int
    weakest_link: int | None

    @classmethod
    def of(cls, demos: int, tables: Integers) -> "Standing":
        link = connectivity.weakest_links(tables).min()
        components = int(connectivity.component_counts(tables).max())
        return cls(demos, float(worst_nmi(tables)), components, int(link) if np.isfinite(link) else None)


def within(space: Space, budget: int) -> Integers:
    """The best plan of at most `budget` demos: exactly in a small case, and otherwise nearly."""
    if exhaustive.is_small(space, budget):
        return exhaustive.best_counts(space, budget)
    return searched(space, budget)


def searched(space: Space, budget: int) -> Integers:
    builder = Builder(space)
    builder.connect(budget)
    builder.lower(budget)
    return builder.polished()[1]


def reaching(space: Space, target: float, budget: int) -> Integers:
    """As few demos as it finds that bring the worst NMI to `target`, or else the best within the budget."""
    builder = Builder(space)
    builder.connect(budget)
    structure, connected = merit(builder.tables)[:2], len(builder.steps)
    builder.lower(budget, target)
    if worst_nmi(builder.tables) > max(target, NEGLIGIBLE):
        return within(space, budget)
    counts, steps = builder.counts, builder.steps
    for length in range(len(steps) - 1, max(connected, len(steps) - _MOST_SAVINGS) - 1, -1):
        shorter = Builder(space)
        for step in steps[:length]:
            shorter.take(*step)
        found, fewer = shorter.polished()
        if found.nmi > target or found[:2] > structure:
            break
        counts = fewer
    return counts


def fewest_cells(space: Space, preferred: connectivity.Sides) -> Integers:
    """20 demos in each cell that it takes to join the groups: `preferred` ones, if they do as well."""
    builders = Builder(space, preferred * _NO_LIMIT), Builder(space)
    for builder in builders:
        builder.connect(_NO_LIMIT, DEMOS_PER_CELL)
    return min(builders, key=lambda builder: (merit(builder.tables)[:2], builder.spent)).counts


def curve(space: Space, counts: Integers, further: int) -> list[Standing]:
    """The plan's demos in their most useful order, and then up to `further` more."""
    used = np.flatnonzero(counts)
    ordered = Builder(space.only(used), counts[used])
    ordered.connect(int(counts.sum()))
    ordered.lower(int(counts.sum()), trim=False)
    builder = Builder(space)
    for number, count in ordered.steps:
        builder.take(used[number], count)
    builder.connect(builder.spent + further)
    builder.lower(int(counts.sum()) + further)
    tables, demos = space.tables.copy(), 0
    standings = [Standing.of(0, tables)]
    for number, count in builder.steps:
        space.add(tables, number, count)
        demos += int(count)
        standings.append(Standing.of(demos, tables))
    return standings


def in_proportion(weights: Integers, total: int) -> Integers:
    shares, remainders = np.divmod(weights * total, max(1, weights.sum()))
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return np.asarray(shares)
