"""A permutation test of whether two factors are associated more strongly than by chance."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from robot_stack.core.types import Floats, Integers

LEVEL = 0.05
"""The chance that an audit of independent tags raises any alarm at all."""

MOST_ROWS = 2000
"""A larger table may be tested on a random sample of this many rows, which is equally valid."""

_ENOUGH_EXCEEDANCES = 20
_BATCH = 50
_MOST_ENTRIES = 2500
_ROUNDING = 1e-12

_Test = tuple[float, Callable[[], Floats]]
"""The observed statistic, and a function that draws a batch of statistics for shuffled tags."""


def p_value(tasks: Integers, nuisances: Integers, tests: int, random: np.random.Generator) -> float:
    """The p-value of the mutual information, with enough shuffles to be corrected for `tests` tests.

    It stops early once enough shuffles reach the observed value (Besag and Clifford's sequential p-value).
    """
    is_whole = len(tasks) > MOST_ROWS and not is_sampled(tasks, nuisances)
    observed, shuffle = (_draw_tables if is_whole else _permute_sample)(tasks, nuisances, random)
    shuffles = _BATCH * math.ceil(max(1000, 2 * tests / LEVEL) / _BATCH)
    exceedances: list[int] = []
    for start in range(0, shuffles, _BATCH):
        exceedances += (start + 1 + np.flatnonzero(shuffle() >= observed * (1 - _ROUNDING))).tolist()
        if len(exceedances) >= _ENOUGH_EXCEEDANCES:
            return _ENOUGH_EXCEEDANCES / exceedances[_ENOUGH_EXCEEDANCES - 1]
    return (len(exceedances) + 1) / (shuffles + 1)


def is_sampled(tasks: Integers, nuisances: Integers) -> bool:
    return len(tasks) > MOST_ROWS and bool((tasks.max() + 1) * (nuisances.max() + 1) > _MOST_ENTRIES)


def _permute_sample(tasks: Integers, nuisances: Integers, random: np.random.Generator) -> _Test:
    rows = random.choice(len(tasks), min(len(tasks), MOST_ROWS), replace=False)
    tasks, nuisances = (np.unique(codes[rows], return_inverse=True)[1] for codes in (tasks, nuisances))
    offsets, batch = nuisances * (tasks.max() + 1), np.tile(tasks, (_BATCH, 1))
    observed = _statistic((offsets + tasks)[None])[0]
    return observed, lambda: _statistic(offsets + random.permuted(batch, axis=1))


def _draw_tables(tasks: Integers, nuisances: Integers, random: np.random.Generator) -> _Test:
    """Draws random tables with the observed margins, which costs the same for any number of rows."""
    from scipy.stats import random_table

    counts = np.bincount(nuisances * (tasks.max() + 1) + tasks)
    tables = random_table(np.bincount(tasks), np.bincount(nuisances))

    def shuffle() -> Floats:
        drawn = tables.rvs(_BATCH, method="patefield", random_state=random)
        return np.asarray(xlogy(drawn, drawn).sum(axis=(1, 2)))

    return xlogy(counts, counts).sum(), shuffle


def _statistic(pairs: Integers) -> Floats:
    """For each row, the sum of n log n over its pairs' counts. With fixed margins it ranks like I(u, v)."""
    ordered = np.sort(pairs.astype(np.int32), axis=1)
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_first)
    counts = np.diff(starts, append=ordered.size)
    return np.bincount(starts // ordered.shape[1], xlogy(counts, counts)).astype(np.float64)
