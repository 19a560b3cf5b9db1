import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, fisher_exact
from sklearn.metrics import cohen_kappa_score

from robot_stack.analysis.metrics import statistics


@pytest.mark.parametrize(
    ("successes", "expected"), [(15, (0.5313, 0.8881)), (4, (0.0807, 0.4160)), (0, (0, 0.1611))]
)
def test_worked_wilson_intervals(successes, expected):
    assert statistics.wilson_interval(successes, 20) == pytest.approx(expected, abs=5e-5)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_intervals_agree_with_scipy(n, share):
    successes = round(n * share)
    expected = binomtest(successes, n).proportion_ci(method="wilson")
    assert statistics.wilson_interval(successes, n) == pytest.approx(expected)


def test_worked_p_values_and_the_trials_that_rank_the_papers_remedies():
    assert statistics.fisher_p(15, 20, 4, 20) == pytest.approx(0.00123, abs=5e-6)
    assert statistics.fisher_p(15, 20, 11, 20) == pytest.approx(0.320, abs=5e-4)
    needed = statistics.trials_needed(0.75, 0.55)
    assert 90 <= needed <= 110
    assert statistics.power(0.75, 0.55, needed - 1) < 0.8 <= statistics.power(0.75, 0.55, needed)


@given(*[st.integers(0, 40)] * 4)
def test_the_exact_tests_agree_with_scipy(a, b, c, d):
    assert statistics.fisher_p(a, a + b, c, c + d) == pytest.approx(fisher_exact([[a, b], [c, d]]).pvalue)
    assert statistics.mcnemar_p(a, b) == pytest.approx(binomtest(a, a + b).pvalue if a + b else 1)


def test_power_is_the_share_of_simulated_comparisons_that_succeed():
    successes = np.random.default_rng(0).binomial(15, (0.7, 0.25), (2000, 2))
    share = np.mean([statistics.fisher_p(one, 15, other, 15) <= 0.05 for one, other in successes.tolist()])
    assert statistics.power(0.7, 0.25, 15) == pytest.approx(share, abs=0.03)


def test_holms_correction():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_kappa_agrees_with_scikit_learn():
    one, other = np.random.default_rng(0).choice(["0", "1", "n"], (2, 50), p=[0.6, 0.3, 0.1])
    assert statistics.agreement(list(zip(one, other, strict=True)))[1] == pytest.approx(
        cohen_kappa_score(one, other)
    )
    assert statistics.agreement([(1, 1)] * 3) == (1, None)


def test_the_stopping_rule_holds_its_level_and_stops_soon():
    random = np.random.default_rng(0)

    def outcomes(rates, runs, pairs):
        return (random.random((runs, pairs, 2)) < rates).tolist()

    assert np.mean([statistics.anytime_p(run) <= 0.05 for run in outcomes(0.5, 2000, 200)]) <= 0.05
    assert np.mean([statistics.anytime_p(run) <= 0.05 for run in outcomes((0.75, 0.2), 500, 18)]) > 0.5
