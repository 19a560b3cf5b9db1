"""Intervals and exact tests for trials that succeed or fail."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from statistics import NormalDist

import numpy as np
from scipy.special import bdtr, betaln, gammaln, xlog1py, xlogy

from robot_stack.core.types import Floats

LEVEL = 0.05
POWER = 0.8
MAX_TRIALS = 600

_Z_95 = NormalDist().inv_cdf(1 - LEVEL / 2)
_TIE = 1 + 1e-7
_NEGLIGIBLE = 1e-9


def wilson_interval(successes: float, n: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a rate. With no trials it is (0, 1).

    `successes` may be a sum of scores between 0 and 1, which scipy does not take. The interval is then
    conservative, because such scores vary less than successes do.
    """
    spread = _Z_95 * math.sqrt((successes * (n - successes) / n if n else 0) + _Z_95**2 / 4)
    centre, weight = successes + _Z_95**2 / 2, n + _Z_95**2
    low, high = (centre - spread) / weight, (centre + spread) / weight
    return (0.0 if successes == 0 else low, 1.0 if successes == n else high)


def fisher_p(first: int, first_n: int, second: int, second_n: int) -> float:
    """Fisher's exact test, two-sided, of `first` successes in `first_n` against `second` in `second_n`."""
    counts, p_values = _fisher_row(first_n, second_n, first + second)
    return float(p_values[first - int(counts[0])])


def mcnemar_p(only_first: int, only_second: int) -> float:
    """McNemar's exact test, two-sided. It takes the number of scenes that only each policy won."""
    n = only_first + only_second
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), n, 0.5))) if n else 1.0


def anytime_p(pairs: Iterable[tuple[bool, bool]], *, in_order: bool = True) -> float:
    """A sequential sign test on the scenes that only one policy won. It stays valid after every new pair.

    The p-value is 1 over the largest Bayes factor so far, of a uniform prior on the win rate against a rate
    of one half. For equal policies that factor is a martingale, so by Ville's inequality it ever reaches 1 /
    p with a probability of at most p. If the pairs are not `in_order`, only the final factor is used.
    """
    winners = np.array([first for first, second in pairs if first != second], bool)
    wins, losses = winners.cumsum(), (~winners).cumsum()
    evidence = betaln(wins + 1, losses + 1) + (wins + losses) * math.log(2)
    return math.exp(-(evidence if in_order else evidence[-1:]).max(initial=0))


def fewest_wins(comparisons: int = 1) -> int:
    """The number of scenes that a policy must win in a row for `anytime_p` to allow a stop."""
    return next(n for n in itertools.count(1) if anytime_p([(True, False)] * n) * comparisons <= LEVEL)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: p-values adjusted so that the significance level holds for all tests together."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1)).clip(max=1)
    return list(map(float, adjusted))


def power(first: float, second: float, n: int, level: float = LEVEL) -> float:
    """The exact chance that Fisher's test tells these two true rates apart, with `n` trials each."""
    one, other = _binomial(n, first), _binomial(n, second)
    chance = 0.0
    for total in np.flatnonzero(np.convolve(one, other) > _NEGLIGIBLE).tolist():
        counts, p_values = _fisher_row(n, n, total)
        significant = counts[p_values <= level].astype(int)
        chance += one[significant] @ other[total - significant]
    return chance


def trials_needed(first: float, second: float, comparisons: int = 1) -> int | None:
    """The fewest trials for each policy that reach `POWER`, or None if `MAX_TRIALS` do not."""
    level, gap = LEVEL / comparisons, abs(first - second)
    if gap**2 < _NEGLIGIBLE:
        return None
    # Even a test that knew the two variances would need this many.
    z = NormalDist().inv_cdf(1 - level / 2) + NormalDist().inv_cdf(POWER)
    fewest = max(1, int(z**2 * (first * (1 - first) + second * (1 - second)) / gap**2))
    return next((n for n in range(fewest, MAX_TRIALS + 1) if power(first, second, n, level) >= POWER), None)


def smallest_gap(n: int, comparisons: int = 1) -> tuple[float, float] | None:
    """The closest two rates that `n` trials tell apart, centred on one half, where that is hardest."""
    rates = ((0.5 - step / 100, 0.5 + step / 100) for step in range(1, 51))
    n, level = min(n, MAX_TRIALS), LEVEL / comparisons
    return next((pair for pair in rates if power(*pair, n, level) >= POWER), None)


def agreement(pairs: Sequence[tuple[Hashable, Hashable]]) -> tuple[float, float | None]:
    """The share of equal answers, and Cohen's kappa. Kappa is None if both always give the same answer."""
    observed = sum(one == other for one, other in pairs) / len(pairs)
    ones, others = (Counter(side) for side in zip(*pairs, strict=True))
    chance = sum(count * others[answer] for answer, count in ones.items()) / len(pairs) ** 2
    return observed, (observed - chance) / (1 - chance) if chance < 1 else None


def _fisher_row(first_n: int, second_n: int, total: int) -> tuple[Floats, Floats]:
    """Fisher's p-value for every split of `total` successes. `power` needs too many for scipy's own test."""
    counts = np.arange(max(0, total - second_n), min(first_n, total) + 1.0)
    logs = _log_choose(first_n, counts) + _log_choose(second_n, total - counts)
    chances = np.exp(logs - logs.max())
    ordered = np.sort(chances)
    cumulative = ordered.cumsum()
    return counts, cumulative[np.searchsorted(ordered, chances * _TIE, "right") - 1] / cumulative[-1]


def _binomial(n: int, rate: float) -> Floats:
    counts = np.arange(n + 1.0)
    return np.asarray(np.exp(_log_choose(n, counts) + xlogy(counts, rate) + xlog1py(n - counts, -rate)))


def _log_choose(n: int, counts: Floats) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(counts + 1) - gammaln(n - counts + 1))
