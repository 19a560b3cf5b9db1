"""Whether shuffled tags would go together as tightly as the real ones do."""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from robot_stack.core.types import Floats, Integers

LEVEL = 0.05
"""The chance that an audit of independent tags raises any alarm at all."""

MOST_ROWS = 2000
"""A test on a random sample is as valid as one on all the rows."""

_ENOUGH_AS_TIGHT = 20
_BATCH = 50
_ROUNDING = 1e-7


def p_value(tasks: Integers, nuisances: Integers, tests: int, random: np.random.Generator) -> float:
    """Of the mutual information, as one of `tests`.

    It stops once enough shuffles are as tight, which is Besag and Clifford's sequential p-value.
    """
    rows = random.choice(len(tasks), min(len(tasks), MOST_ROWS), replace=False)
    tasks, nuisances = (np.unique(codes[rows], return_inverse=True)[1] for codes in (tasks, nuisances))
    offsets = nuisances * (tasks.max() + 1)
    observed = _tightness((offsets + tasks)[None])[0] - _ROUNDING
    shuffles = max(1000, 2 * round(tests / LEVEL))
    as_tight: list[int] = []
    for start in range(0, shuffles, _BATCH):
        shuffled = random.permuted(np.tile(tasks, (min(_BATCH, shuffles - start), 1)), axis=1)
        as_tight += (start + 1 + np.flatnonzero(_tightness(offsets + shuffled) >= observed)).tolist()
        if len(as_tight) >= _ENOUGH_AS_TIGHT:
            return _ENOUGH_AS_TIGHT / as_tight[_ENOUGH_AS_TIGHT - 1]
    return (len(as_tight) + 1) / (shuffles + 1)


def alarms(p_values: Sequence[float]) -> list[bool]:
    """Holm's method, which holds `LEVEL` over all the tests together."""
    raised = [False] * len(p_values)
    for rank, test in enumerate(np.argsort(p_values)):
        if p_values[test] > LEVEL / (len(p_values) - rank):
            break
        raised[test] = True
    return raised


def _tightness(pairs: Integers) -> Floats:
    """For each row, the sum of n log n over its pairs' counts. With fixed margins, it ranks as I(u, v)."""
    ordered = np.sort(pairs.astype(np.int32), axis=1)
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_first)
    counts = np.diff(starts, append=ordered.size)
    return np.bincount(starts // ordered.shape[1], xlogy(counts, counts)).astype(np.float64)
