"""The shortcut score from the demos' paths, on tasks that are not pick-and-place."""

from functools import cache

import numpy as np
import pytest
from motions import motion

from robot_stack.analysis.metrics.path_score import PathScorer, ToolPath
from robot_stack.datasets.episode import Series
from robot_stack.robot.models import PIPER

PAIRS = [
    ("drawer", "towel"),
    ("drawer", "close_drawer"),  # The same line, in the other direction.
    ("wipe_left", "wipe_right"),  # The same circle.
    ("knob_left", "knob_right"),  # The same place.
]


def path(joints):
    return ToolPath.of(PIPER, Series(np.arange(len(joints)) * 10**8, np.array(joints)))


@cache
def demos(task, seed=0, count=8):
    rng = np.random.default_rng([seed, *task.encode()])
    return [path(motion(task, rng)) for _ in range(count)]


@cache
def scorer(*tasks):
    return PathScorer({task: demos(task) for task in tasks})


@pytest.fixture
def rng():
    return np.random.default_rng(16)


@pytest.mark.parametrize(("task", "decoy"), [*PAIRS, *(pair[::-1] for pair in PAIRS)])
def test_the_task_scores_0_the_decoy_1_and_a_still_arm_nothing(task, decoy, rng):
    for done, expected in ((task, 0), (decoy, 1), ("still", "did nothing")):
        trials = [path(motion(done, rng, jitter_m=0.02)) for _ in range(4)]
        assert [scorer(task, decoy).attempt(each, task, decoy).score for each in trials] == [expected] * 4


@pytest.mark.parametrize(("done", "expected"), [("drawer", 0), ("towel", 1)])
def test_an_attempt_counts_though_it_is_given_up_or_followed_by_wandering(done, expected, rng):
    given_up = motion(done, rng, share=0.4)
    wandering = [*motion(done, rng), *motion("button", rng), *motion("wipe_left", rng)]
    both = [*motion(done, rng), *motion({"drawer": "towel", "towel": "drawer"}[done], rng, share=0.4)]
    found = [
        scorer("drawer", "towel").attempt(path(each), "drawer", "towel")
        for each in (given_up, wandering, both)
    ]
    assert [each.score for each in found] == [expected] * 3


def test_going_between_the_two_scores_a_half(rng):
    assert scorer("drawer", "towel").attempt(path(motion("between", rng)), "drawer", "towel").score == 0.5


def test_a_third_task_is_named_and_changes_no_other_score(rng):
    three = scorer("drawer", "towel", "button")
    found = [
        three.attempt(path(motion(done, rng)), "drawer", "towel")
        for done in ("button", "drawer", "towel", "still")
    ]
    assert [(each.score, each.third) for each in found] == [
        ("third", "button"),
        (0, ""),
        (1, ""),
        ("did nothing", ""),
    ]


def test_the_pace_changes_nothing(rng):
    joints = motion("towel", rng)
    slow = np.repeat(joints, rng.integers(1, 9, len(joints)), axis=0)
    fast, dawdling = (
        scorer("drawer", "towel").attempt(path(each), "drawer", "towel") for each in (joints, slow)
    )
    assert (fast.score, list(joints[fast.row])) == (dawdling.score, list(slow[dawdling.row]))


def test_tasks_with_the_same_motions_get_no_score(rng):
    """As with two objects that change places: only the image says which one the arm went for."""
    one_way = PathScorer({"red": demos("drawer"), "blue": demos("drawer", seed=1)})
    either_way = PathScorer(
        {name: demos("drawer", seed) + demos("towel", seed) for seed, name in enumerate(["red", "blue"])}
    )
    for each in (one_way, either_way):
        assert "too alike" in each.why_not("red", "blue")
        assert each.attempt(path(motion("drawer", rng)), "red", "blue").score is None


def test_too_few_demos_get_no_score():
    few = PathScorer({"drawer": demos("drawer"), "towel": demos("towel")[:2]})
    assert "fewer than 3 demos of towel" in few.why_not("drawer", "towel")
