"""Summarises each policy's trials: success, shortcut degree and motion, overall and by grade of change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from robot_stack.analysis.metrics.rows import DID_NOTHING, Row, Score
from robot_stack.analysis.metrics.statistics import wilson_interval


@dataclass(frozen=True)
class ShortcutDegree:
    """The mean shortcut score with its 95% interval. Trials with no attempt are counted apart."""

    shortcut: float | None
    shortcut_ci: tuple[float, float]
    n_scored: int
    n_did_nothing: int

    @classmethod
    def of(cls, scores: Sequence[Score | None]) -> "ShortcutDegree":
        numbers = [each for each in scores if each is not None and each != DID_NOTHING]
        interval = wilson_interval(sum(numbers), len(numbers))
        return cls(_mean(numbers), interval, len(numbers), scores.count(DID_NOTHING))


@dataclass(frozen=True)
class TrialSummary(ShortcutDegree):
    n: int
    successes: int
    success: float | None
    success_ci: tuple[float, float]
    human: ShortcutDegree
    spl: float | None
    final_distance_m: float | None
    length_s: float | None
    trials: list[str]


@dataclass(frozen=True)
class GradeResult:
    changes: int
    deceptive: bool
    summary: TrialSummary
    relative_drop: float | None
    """1 - success / (the success with no nuisance changed)."""


@dataclass(frozen=True)
class PolicyResult:
    checkpoint: str
    ood: TrialSummary
    in_distribution: TrialSummary
    grades: list[GradeResult]
    n_leaked: int
    """The number of trials that change a nuisance, but in a cell seen in training. No grade includes them."""


def summarise(rows: Sequence[Row]) -> TrialSummary:
    n, successes = len(rows), sum(row.success for row in rows)
    return TrialSummary(
        **vars(ShortcutDegree.of([row.shortcut for row in rows])),
        n=n,
        successes=successes,
        success=successes / n if n else None,
        success_ci=wilson_interval(successes, n),
        human=ShortcutDegree.of([row.human_score for row in rows]),
        spl=_mean(row.spl for row in rows),
        final_distance_m=_mean(row.final_distance_m for row in rows),
        length_s=_mean(row.length_s for row in rows),
        trials=[row.id for row in rows],
    )


def policy_result(rows: Sequence[Row]) -> PolicyResult:
    leaked = [row for row in rows if row.grade and row.grade.changes and not row.ood]
    graded = [row for row in rows if row.grade and (row.ood or not row.grade.changes)]
    by_grade = {
        grade: summarise([row for row in graded if row.grade == grade])
        for grade in sorted({row.grade for row in graded if row.grade})
    }
    unchanged = next((each.success for grade, each in by_grade.items() if not grade.changes), None)
    grades = []
    for grade, each in by_grade.items():
        drop = 1 - each.successes / each.n / unchanged if unchanged else None
        grades.append(GradeResult(grade.changes, grade.deceptive, each, drop))
    return PolicyResult(
        checkpoint=rows[0].checkpoint,
        ood=summarise([row for row in rows if row.ood]),
        in_distribution=summarise([row for row in rows if not row.ood]),
        grades=grades,
        n_leaked=len(leaked),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
