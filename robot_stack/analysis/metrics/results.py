"""Summarises each policy's trials: success, shortcut degree and motion, overall and by grade of change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from robot_stack.analysis.metrics.rows import DID_NOTHING, THIRD, Row, Score
from robot_stack.analysis.metrics.statistics import wilson_interval
from robot_stack.core.grouping import group_by


@dataclass(frozen=True)
class ShortcutDegree:
    """The mean shortcut score with its 95% interval. Trials with no attempt are counted apart."""

    shortcut: float | None
    shortcut_ci: tuple[float, float]
    n_scored: int
    n_did_nothing: int

    @classmethod
    def of(cls, scores: Sequence[Score | None]) -> "ShortcutDegree":
        numbers = [each for each in scores if each is not None and not isinstance(each, str)]
        interval = wilson_interval(sum(numbers), len(numbers))
        return cls(_mean(numbers), interval, len(numbers), scores.count(DID_NOTHING))

    @property
    def may_be_too_low(self) -> bool:
        """Whether it would be higher, had the trials with no attempt gone on to the decoy."""
        return self.n_did_nothing > 0 and self.shortcut is not None and self.shortcut < 1


@dataclass(frozen=True)
class TrialSummary(ShortcutDegree):
    n_third: int
    """The number of trials that went for a third object or task. They have no score."""
    n: int
    successes: int
    success: float | None
    success_ci: tuple[float, float]
    human: ShortcutDegree
    spl: float | None
    final_distance_m: float | None
    length_s: float | None
    trials: list[str]
    n_voided: int
    success_with_voids: float | None
    """The rate if each void trial counts as a failure. A policy cannot raise it by crashing when it loses."""
    success_with_voids_ci: tuple[float, float]


@dataclass(frozen=True)
class GradeResult:
    changes: int
    deceptive: bool
    summary: TrialSummary
    relative_drop: float | None
    """1 - success / (the success with no nuisance changed)."""


@dataclass(frozen=True)
class InstructionResult:
    instruction: str
    ood: TrialSummary
    in_distribution: TrialSummary


@dataclass(frozen=True)
class PolicyResult:
    checkpoint: str
    ood: TrialSummary
    in_distribution: TrialSummary
    grades: list[GradeResult]
    n_leaked: int
    """The number of trials that change a nuisance, but in a cell seen in training. No grade includes them."""
    held_out_instructions: list[InstructionResult]
    """The trials with phrasings that no demo has. Nothing above includes them."""


def summarise(attempts: Sequence[Row]) -> TrialSummary:
    rows = [row for row in attempts if not row.void]
    n, successes = len(rows), sum(row.success for row in rows)
    return TrialSummary(
        **vars(ShortcutDegree.of([row.shortcut for row in rows])),
        n_third=sum(row.shortcut == THIRD for row in rows),
        n=n,
        successes=successes,
        success=successes / n if n else None,
        success_ci=wilson_interval(successes, n),
        human=ShortcutDegree.of([row.human_score for row in rows]),
        spl=_mean(row.spl for row in rows),
        final_distance_m=_mean(row.final_distance_m for row in rows),
        length_s=_mean(row.length_s for row in rows),
        trials=[row.id for row in rows],
        n_voided=len(attempts) - n,
        success_with_voids=successes / len(attempts) if attempts else None,
        success_with_voids_ci=wilson_interval(successes, len(attempts)),
    )


def policy_result(all_rows: Sequence[Row]) -> PolicyResult:
    rows = [row for row in all_rows if not row.held_out_instruction]
    reworded = group_by((row for row in all_rows if row.held_out_instruction), lambda row: row.instruction)
    leaked = [row for row in rows if row.grade and row.grade.changes and not (row.ood or row.void)]
    graded = [row for row in rows if row.grade and (row.ood or not row.grade.changes)]
    by_grade = {
        grade: summarise([row for row in graded if row.grade == grade])
        for grade in sorted({row.grade for row in graded if row.grade})
    }
    unchanged = next((each.success for grade, each in by_grade.items() if not grade.changes), None)
    grades = []
    for grade, each in by_grade.items():
        drop = 1 - each.successes / each.n / unchanged if unchanged and each.n else None
        grades.append(GradeResult(grade.changes, grade.deceptive, each, drop))
    return PolicyResult(
        all_rows[0].checkpoint,
        *_ood_and_in_distribution(rows),
        grades=grades,
        n_leaked=len(leaked),
        held_out_instructions=[
            InstructionResult(text, *_ood_and_in_distribution(group)) for text, group in reworded.items()
        ],
    )


def _ood_and_in_distribution(rows: Sequence[Row]) -> tuple[TrialSummary, TrialSummary]:
    return summarise([row for row in rows if row.ood]), summarise([row for row in rows if not row.ood])


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
