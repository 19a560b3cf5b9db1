"""The bridge planner's entry points. A plan is a number of demos for each cell of the search space."""

from dataclasses import dataclass

import numpy as np

from robot_stack.core.types import Integers
from robot_stack.design import connectivity
from robot_stack.design.bridge import exhaustive
from robot_stack.design.bridge.greedy import NEGLIGIBLE, GreedySearch
from robot_stack.design.bridge.space import SearchSpace, plan_cost, worst_nmi

DEMOS_PER_CELL = 20

_MOST_SAVINGS = 10
_NO_LIMIT = 10**9


@dataclass(frozen=True)
class PlanMetrics:
    """The metrics after `demos` further demos. Each is that of the worst pair of factors."""

    demos: int
    nmi: float
    components: int
    weakest_link: int | None

    @classmethod
    def of(cls, demos: int, tables: Integers) -> "PlanMetrics":
        link = connectivity.weakest_links(tables).min()
        components = int(connectivity.component_counts(tables).max())
        return cls(demos, float(worst_nmi(tables)), components, int(link) if np.isfinite(link) else None)


def best_within_budget(space: SearchSpace, budget: int) -> Integers:
    """The best plan of at most `budget` demos. It is optimal in a small case, and greedy otherwise."""
    if exhaustive.is_small(space, budget):
        return exhaustive.best_counts(space, budget)
    return greedy_plan(space, budget)


def greedy_plan(space: SearchSpace, budget: int) -> Integers:
    search = GreedySearch(space)
    search.connect(budget)
    search.lower_nmi(budget)
    return search.local_search()[1]


def plan_for_target(space: SearchSpace, target: float, budget: int) -> Integers:
    """The smallest plan found that brings the worst NMI to `target`, or else the best within budget."""
    search = GreedySearch(space)
    search.connect(budget)
    structure, connected = plan_cost(search.tables)[:2], len(search.steps)
    search.lower_nmi(budget, target)
    if worst_nmi(search.tables) > max(target, NEGLIGIBLE):
        return best_within_budget(space, budget)
    counts, steps = search.counts, search.steps
    for length in range(len(steps) - 1, max(connected, len(steps) - _MOST_SAVINGS) - 1, -1):
        shorter = GreedySearch(space)
        for step in steps[:length]:
            shorter.add(*step)
        found, fewer = shorter.local_search()
        if found.nmi > target or found[:2] > structure:
            break
        counts = fewer
    return counts


def fewest_cells(space: SearchSpace, preferred: connectivity.Booleans) -> Integers:
    """20 demos in each cell needed to connect the components, using `preferred` cells if they suffice."""
    searches = GreedySearch(space, preferred * _NO_LIMIT), GreedySearch(space)
    for search in searches:
        search.connect(_NO_LIMIT, DEMOS_PER_CELL)
    return min(searches, key=lambda search: (plan_cost(search.tables)[:2], search.spent)).counts


def curve(space: SearchSpace, counts: Integers, further: int) -> list[PlanMetrics]:
    """The metrics after each of the plan's demos, most useful first, and after up to `further` more."""
    used = np.flatnonzero(counts)
    ordered = GreedySearch(space.only(used), counts[used])
    ordered.connect(int(counts.sum()))
    ordered.lower_nmi(int(counts.sum()), trim=False)
    search = GreedySearch(space)
    for number, count in ordered.steps:
        search.add(used[number], count)
    search.connect(search.spent + further)
    search.lower_nmi(int(counts.sum()) + further)
    tables, demos = space.tables.copy(), 0
    points = [PlanMetrics.of(0, tables)]
    for number, count in search.steps:
        space.add(tables, number, count)
        demos += int(count)
        points.append(PlanMetrics.of(demos, tables))
    return points


def in_proportion(weights: Integers, total: int) -> Integers:
    shares, remainders = np.divmod(weights * total, max(1, weights.sum()))
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return np.asarray(shares)
