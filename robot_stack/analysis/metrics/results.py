"""From rows of trials to the figures that a paper reports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from robot_stack.analysis.metrics.rows import DID_NOTHING, Row, Score
from robot_stack.analysis.metrics.statistics import wilson_interval


@dataclass(frozen=True)
class Degree:
    shortcut: float | None
    shortcut_ci: tuple[float, float]
    n_scored: int
    n_did_nothing: int

    @classmethod
    def of(cls, scores: Sequence[Score | None]) -> "Degree":
        numbers = [each for each in scores if each is not None and each != DID_NOTHING]
        return cls(
            _mean(numbers),
            wilson_interval(sum(numbers), len(numbers)),
            len(numbers),
            scores.count(DID_NOTHING),
        )


@dataclass(frozen=True)
class TrialSummary(Degree):
    n: int
    successes: int
    success: float | None
    success_ci: tuple[float, float]
    human: Degree
    spl: float | None
    final_distance_m: float | None
    length_s: float | None
    trials: list[str]


@dataclass(frozen=True)
class Graded:
    changes: int
    deceptive: bool
    summary: TrialSummary
    relative_drop: float | None
    """The share of the success with no change that is lost."""


@dataclass(frozen=True)
class PolicyResult:
    checkpoint: str
    ood: TrialSummary
    in_distribution: TrialSummary
    grades: list[Graded]
    n_leaked: int
    """Trials with a changed nuisance whose cell the policy was trained on. They are in no grade."""


def summarise(rows: Sequence[Row]) -> TrialSummary:
    n, successes = len(rows), sum(row.success for row in rows)
    return TrialSummary(
        **vars(Degree.of([row.shortcut for row in rows])),
        n=n,
        successes=successes,
        success=successes / n if n else None,
        success_ci=wilson_interval(successes, n),
        human=Degree.of([row.human_score for row in rows]),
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
    return PolicyResult(
        checkpoint=rows[0].checkpoint,
        ood=summarise([row for row in rows if row.ood]),
        in_distribution=summarise([row for row in rows if not row.ood]),
        grades=[
            Graded(
                grade.changes,
                grade.deceptive,
                each,
                1 - each.successes / each.n / unchanged if unchanged else None,
            )
            for grade, each in by_grade.items()
        ],
        n_leaked=len(leaked),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
