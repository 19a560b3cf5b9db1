"""A shortcut score for any task, from how much of each task's demos a trial's tool path has followed.

A demo is aligned to the trial by dynamic time warping, so speed, pauses and extra motion do not count, while
the order of the motion does. Only the stretches in which the two tasks differ carry weight.
docs/explanation/trials.md describes the method.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from robot_stack.analysis.metrics.rows import DID_NOTHING, THIRD, Attempt
from robot_stack.core.clock import to_ns
from robot_stack.core.types import Floats, Integers
from robot_stack.datasets.episode import Series
from robot_stack.datasets.measurements import latest_rows
from robot_stack.robot.kinematics import Chain

MIN_DEMOS = 3
MIN_RECOGNISED = 0.9
"""The share of two tasks' own demos that must get the right score, for their trials to be scored."""

_MIN_SEPARATION_M = 0.02
_DECIDED = 1 / 3
"""A trial attempts a task if it favours it by more than this share of the margin that its demos have."""
_IDLE = 0.65
"""A trial that leaves more than this share of both tasks still to do has attempted neither."""
_SETTLED = 1.1
_NEIGHBOURS = 3

_AXIS_M = 0.05
"""Turning the tool by one radian counts about as much as moving it by this distance."""
_GRIPPER_WEIGHT = 0.5
_STEP_NS = to_ns(0.1)
_NOISE_M = 0.005
_DEMO_POINTS = 48
_TRIAL_POINTS = 256


@dataclass(frozen=True)
class ToolPath:
    """An episode's motion without its timing: points that hold the tool's position, axes and opening."""

    points: Floats
    rows: Integers
    """The row of the episode's states at each point."""

    @classmethod
    def of(cls, arm: Chain, states: Series) -> "ToolPath":
        rows = latest_rows(
            states.stamps_ns, np.arange(states.stamps_ns[0], states.stamps_ns[-1] + 1, _STEP_NS)
        )
        joints = states.values[rows]
        poses = arm.tool_pose(joints)[:, :3]
        axes = _AXIS_M * np.hstack([poses[..., 0], poses[..., 2]])
        points = np.hstack([poses[..., 3], axes, _GRIPPER_WEIGHT * joints[:, 6:]])
        moved = [0]
        for step, point in enumerate(points):  # A resting arm's noise would add to the path's length.
            if np.linalg.norm(point - points[moved[-1]]) > _NOISE_M:
                moved.append(step)
        return cls(points[moved], rows[moved])

    def resampled(self, count: int) -> "ToolPath":
        """The path as `count` points at equal distances along it."""
        along = np.append(0, np.linalg.norm(np.diff(self.points, axis=0), axis=1).cumsum())
        wanted = np.linspace(0, along[-1], count)
        points = np.column_stack([np.interp(wanted, along, column) for column in self.points.T])
        return ToolPath(points, self.rows[np.searchsorted(along, wanted)])


class PathScorer:
    """Scores trials against the demos of each task, given by the task's name."""

    def __init__(self, demos: Mapping[str, Sequence[ToolPath]]) -> None:
        self._demos = {
            task: np.array([path.resampled(_DEMO_POINTS).points for path in paths])
            for task, paths in demos.items()
            if len(paths) >= MIN_DEMOS
        }
        self._pair = cache(lambda one, other: _TaskPair(self._demos[one], self._demos[other]))

    def why_not(self, task: str, decoy: str) -> str | None:
        """The reason why trials of `task` cannot be told from an attempt at `decoy`, if there is one."""
        for name in (name for name in (task, decoy) if name not in self._demos):
            return f"the study has fewer than {MIN_DEMOS} demos of {name} on this arm"
        first, second = sorted((task, decoy))
        if not self._pair(first, second).is_distinct:
            return f"the demos of {first} and of {second} are too alike for their paths to tell them apart"
        return None

    def attempt(self, trial: ToolPath, task: str, decoy: str) -> Attempt:
        """What the trial went for. It has no score where `why_not` gives a reason."""
        if self.why_not(task, decoy):
            return Attempt()
        path = trial.resampled(_TRIAL_POINTS)
        nearest = min(self._demos, key=lambda name: _costs(self._demos[name], path.points)[:, -1].min())
        if nearest not in (task, decoy):
            against = [self._against(path, nearest, name) for name in (task, decoy)]
            if all(each.score == 0 for each in against):
                return Attempt(THIRD, against[0].row, nearest)
        return self._against(path, task, decoy)

    def _against(self, path: ToolPath, task: str, other: str) -> Attempt:
        if self.why_not(task, other):
            return Attempt()
        first, second = sorted((task, other))
        score, point = self._pair(first, second).score(path.points)
        if score is None:
            return Attempt(DID_NOTHING)
        return Attempt(score if task == first else 1 - score, int(path.rows[point]))


class _TaskPair:
    """The demos of two tasks. Each point of a demo is weighted by its distance from the other task."""

    def __init__(self, ones: Floats, others: Floats) -> None:
        self._demos = ones, others
        self._gaps_m = _gaps_m(ones, others), _gaps_m(others, ones)

    def score(self, points: Floats) -> tuple[float | None, int]:
        """0 for the first task, 1 for the second, 0.5 between them or None, and the point that decides it."""
        remaining = self._remaining(points)
        margin, point = _margin(remaining)
        if remaining.min() > _IDLE:
            return None, point
        nearer = int(margin > 0)
        is_decided = abs(margin) > _DECIDED * np.median(self._demo_margins[nearer])
        return float(nearer) if is_decided else 0.5, point

    @cached_property
    def is_distinct(self) -> bool:
        """Whether the demos themselves are scored rightly, each against all the others."""
        if max(np.median(gaps_m.max(axis=1)) for gaps_m in self._gaps_m) < _MIN_SEPARATION_M:
            return False
        right = [each > _DECIDED * abs(np.median(each)) for each in self._demo_margins]
        return bool(np.concatenate(right).mean() >= MIN_RECOGNISED)

    @cached_property
    def _demo_margins(self) -> list[Floats]:
        """For each task, the margin by which each of its demos is nearer to that task than to the other."""

        def margin(task: int, number: int) -> float:
            remaining = self._remaining(self._demos[task][number], without=(task, number))
            return _margin(remaining)[0] * (1 if task else -1)

        return [
            np.array([margin(task, number) for number in range(len(demos))])
            for task, demos in enumerate(self._demos)
        ]

    def _remaining(self, points: Floats, without: tuple[int, int] | None = None) -> Floats:
        """(2, points): for each task, the share of its distance that is left after each point of a path.

        It is 1 at the start, and 0 once a demo has been followed exactly. `without` is a task's number and
        the number of a demo to leave out.
        """
        shares = []
        for task, (demos, gaps_m) in enumerate(zip(self._demos, self._gaps_m, strict=True)):
            used = [number for number in range(len(demos)) if (task, number) != without]
            costs = _costs(demos[used], points, gaps_m[used] ** 2)
            nearest = np.sort(costs, axis=0)[:_NEIGHBOURS].mean(axis=0)
            shares.append((nearest + _NOISE_M) / (nearest[0] + _NOISE_M))
        return np.array(shares)


def _margin(remaining: Floats) -> tuple[float, int]:
    """How much nearer a path is to the second task, and the point at which that is judged.

    That is where the path has come furthest with either task, so later wandering is ignored. Squaring cancels
    an offset that the path has from both tasks.
    """
    least = remaining.min(axis=0)
    point = int(np.argmax(least <= _SETTLED * least[-1]))
    return float(remaining[0, point] ** 2 - remaining[1, point] ** 2), point


def _gaps_m(demos: Floats, others: Floats) -> Floats:
    """(demos, points): what each point adds to its demo's distance from the nearest of the `others`."""
    totals = np.array([_warp(demos, other, np.ones(demos.shape[:2]))[..., -1] for other in others])
    nearest = totals[totals[..., -1].argmin(axis=0), np.arange(len(demos))]
    return np.asarray(np.diff(nearest, axis=1, prepend=0))


def _costs(demos: Floats, points: Floats, weights: Floats | None = None) -> Floats:
    """(demos, points): each demo's weighted mean distance from the path, as far as each of its points."""
    weights = np.ones(demos.shape[:2]) if weights is None else weights + 1e-12
    return _warp(demos, points, weights / weights.sum(axis=1, keepdims=True))[:, -1]


def _warp(demos: Floats, points: Floats, weights: Floats) -> Floats:
    """[d, i, j]: the least cost of matching demo d's points up to i, in order, to the path's up to j."""
    squares = (demos**2).sum(axis=2)[..., None] - 2 * demos @ points.T + (points**2).sum(axis=1)
    costs = weights[..., None] * np.sqrt(np.maximum(squares, 0))
    before = np.zeros_like(costs[:, 0])
    for step in range(demos.shape[1]):
        before = costs[:, step] = np.minimum.accumulate(before + costs[:, step], axis=1)
    return np.asarray(costs)
