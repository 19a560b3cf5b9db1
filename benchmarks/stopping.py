"""The stopping rule on simulated comparisons, with a look after every pair."""

import bisect

import numpy as np
from common import parser_for

from robot_stack.analysis.metrics.statistics import LEVEL, anytime_p, mcnemar_p, trials_needed

RUNS, PAIRS = 10_000, 200


def stops(rates, seed, runs):
    """The p-value never rises, so the first pair at which it allows a stop can be found by bisection."""
    random = np.random.default_rng(seed)
    for _ in range(runs):
        run = (random.random((PAIRS, 2)) < rates).tolist()
        yield bisect.bisect(
            range(PAIRS + 1), False, key=lambda pairs, run=run: anytime_p(run[:pairs]) <= LEVEL
        )


def report_errs(run):
    """The operator stops when allowed, and the report otherwise uses the test for a fixed number of pairs."""
    return anytime_p(run) <= LEVEL or mcnemar_p(run.count([True, False]), run.count([False, True])) <= LEVEL


if __name__ == "__main__":
    runs = 10 if parser_for(__doc__).parse_args().tiny else RUNS
    for seed, rate in enumerate((0.2, 0.5), 1):
        errors = np.mean([pairs <= PAIRS for pairs in stops((rate, rate), seed, runs)])
        print(f"Two policies at {rate}: it errs in {errors:.1%}")
    for pairs in (20, 50, PAIRS):
        runs_of_equals = (np.random.default_rng(pairs).random((runs, pairs, 2)) < 0.5).tolist()
        errors = np.mean([*map(report_errs, runs_of_equals)])
        print(f"Both at 0.5, with {pairs} pairs planned: the report errs in {errors:.1%}")
    median, fixed = np.median(list(stops((0.75, 0.2), 3, runs))), trials_needed(0.75, 0.2)
    print(
        f"0.75 against 0.2: a median of {median:.0f} pairs, "
        f"{median / fixed:.2f} of the {fixed} fixed beforehand"
    )
