"""Finds the best plan by trying every one, which is feasible only for small cases."""

import math

import numpy as np

from robot_stack.core.types import Integers
from robot_stack.design.bridge.space import SearchSpace, plan_costs
from robot_stack.design.connectivity import is_exact

_MOST_WORK = 3_000_000
_BATCH = 20_000


def is_small(space: SearchSpace, budget: int) -> bool:
    pairs, *sizes = space.tables.shape
    if min(budget, len(space)) > 30 or not is_exact(*sizes):
        return False
    work_a_plan = len(space) + pairs * max(sizes) * 2 ** min(sizes)
    return bool(math.comb(budget + len(space), budget) * work_a_plan <= _MOST_WORK)


def best_counts(space: SearchSpace, budget: int) -> Integers:
    """The best count for each cell. Ties go to the plan with fewer demos, and then with fewer cells."""
    plans = _allocations(len(space), budget)
    units = np.zeros((len(space), space.tables.size))
    units[np.arange(len(space)), space.places] = 1
    judged = [
        plan_costs(space.tables + (batch @ units).astype(np.int64).reshape(-1, *space.tables.shape))
        for batch in np.array_split(plans, 1 + len(plans) // _BATCH)
    ]
    costs = [np.concatenate(part) for part in zip(*judged, strict=True)]
    keys = [*costs, plans.sum(axis=1), (plans > 0).sum(axis=1)]
    return np.asarray(plans[np.lexsort(keys[::-1])[0]])


def _allocations(cells: int, budget: int) -> Integers:
    plans = np.zeros((1, 0), np.int64)
    for _ in range(cells):
        choices = budget - plans.sum(axis=1) + 1
        counts = np.arange(choices.sum()) - np.repeat(choices.cumsum() - choices, choices)
        plans = np.column_stack([plans.repeat(choices, axis=0), counts])
    return plans
