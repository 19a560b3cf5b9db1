"""The report's tables, as text. The terminal, the HTML page, Markdown and LaTeX all show the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.comparisons import PolicyComparison
from robot_stack.analysis.metrics.results import ShortcutDegree, TrialSummary, summarise
from robot_stack.core.grouping import group_by
from robot_stack.design.suite import Grade

VOID_MARK = "†"
NO_ATTEMPT_MARK = "‡"
_CAUTIONS = {
    VOID_MARK: "this figure leaves out void trials, so it flatters a policy that crashed, stalled or was "
    "stopped when it was losing.",
    NO_ATTEMPT_MARK: "some trials made no attempt, so this figure flatters a policy that froze or "
    "sent invalid actions on its way to the decoy.",
}
_TESTS = {
    "paired": "Paired is McNemar's exact test.",
    "unpaired": "Unpaired is Fisher's exact test.",
    "anytime": "Anytime is a sequential sign test, for trials that are not known to have run as planned.",
}


@dataclass(frozen=True)
class ReportTable:
    name: str
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str
    labels: int = 1
    """How many of the first columns hold names."""

    def without_empty_columns(self) -> "ReportTable":
        columns = range(len(self.headings))
        used = [place for place in columns if place < self.labels or any(row[place] for row in self.rows)]
        rows = [[row[place] or "n/a" for place in used] for row in self.rows]
        return replace(self, headings=[self.headings[place] for place in used], rows=rows)

    def with_cautions(self) -> "ReportTable":
        """Adds to the note what each mark on a figure means."""
        figures = "".join(cell for row in self.rows for cell in row[self.labels :])
        cautions = (f"{mark} Caution: {text}" for mark, text in _CAUTIONS.items() if mark in figures)
        return replace(self, note=" ".join([self.note, *cautions]).strip())


def tables_of(assessment: Assessment) -> dict[str, ReportTable]:
    makers = (_results, _comparisons, _held_out_instructions, _motion, _grades, _instructions, _agreement)
    made = (make(assessment).without_empty_columns().with_cautions() for make in makers)
    return {table.name: table for table in made if table.rows}


def _results(assessment: Assessment) -> ReportTable:
    policies = assessment.policies.values()
    columns = {
        "Policy": list(assessment.policies),
        "Shortcut degree ↓": [_degree(each.ood) for each in policies],
        "By raters ↓": [_degree(each.ood, each.ood.human) for each in policies],
        "OOD success ↑": [_rate(each.ood) for each in policies],
        "In distribution ↑": [_rate(each.in_distribution) for each in policies],
        "Did nothing": _counts([each.ood.n_did_nothing for each in policies]),
        f"Third {assessment.subject}": _counts([each.ood.n_third for each in policies]),
        "Nothing, by raters": _counts([each.ood.human.n_did_nothing for each in policies]),
        "Voided": [str(assessment.n_voided(name)) * bool(assessment.voided) for name in assessment.policies],
    }
    note = (
        "Ranges are 95% Wilson intervals. The shortcut degree is the mean score of the OOD trials: 1 for the "
        f"decoy, 0 for the instructed {assessment.subject}, 0.5 in between. A trial that attempts neither "
        "has no score."
    )
    return ReportTable("results", "Results", list(columns), list(zip(*columns.values(), strict=True)), note)


def _counts(counts: Sequence[int]) -> list[str]:
    """Empty cells if every count is 0, so that the column is left out."""
    return [str(count) if any(counts) else "" for count in counts]


def _comparisons(assessment: Assessment) -> ReportTable:
    headings = ("Policy", "Against", "Pairs", "Won", "Lost", "Test", "p")
    rows = []
    for each in assessment.comparisons:
        counts = [str(count) * bool(each.pairs) for count in (each.pairs, each.only_first, each.only_second)]
        rows.append((each.first, each.second, *counts, each.test, _p_value(each)))
    tests = " ".join(text for test, text in _TESTS.items() if any(test == row[-2] for row in rows))
    note = f"{tests} The p-values have Holm's correction." + (
        "" if assessment.trials else " They hold only if the number of trials was fixed in advance."
    )
    return ReportTable("comparisons", "Differences in OOD success", headings, rows, note, labels=2)


def _p_value(comparison: PolicyComparison) -> str:
    text = _number(comparison.p, "#.2g")
    if (other := comparison.with_voids) is None:
        return text
    counts = f"won {other.only_first}, lost {other.only_second}; " * bool(other.pairs)
    return (
        f"{text or 'n/a'}{VOID_MARK} (with voids as failures: {counts}p {_number(other.p, '#.2g') or 'n/a'})"
    )


def _motion(assessment: Assessment) -> ReportTable:
    rows = [
        (name, kind, *_motion_cells(summary), _rate(summary) * bool(assessment.voided))
        for name, each in assessment.policies.items()
        for kind, summary in (("OOD", each.ood), ("in distribution", each.in_distribution))
        if summary.spl is not None
    ]
    note = (
        "SPL is success weighted by the straight path over the path taken. The distance is from the gripper "
        "to the target where its approach ends."
    )
    headings = ("Policy", "Trials", *_MOTION_HEADINGS, "Success ↑")
    return ReportTable("motion", "Motion", headings, rows, note, labels=2)


def _grades(assessment: Assessment) -> ReportTable:
    headings = ("Policy", "Grade", "Success ↑", "Drop ↓", "Shortcut degree ↓", *_MOTION_HEADINGS)
    rows = []
    for name, result in assessment.policies.items():
        for each in result.grades:
            grade, summary = Grade(each.changes, each.deceptive), each.summary
            drop = _marked(_number(each.relative_drop, ".0%"), summary)
            scores = _rate(summary), drop, _marked_degree(summary, summary)
            rows.append((name, str(grade), *scores, *_motion_cells(summary)))
    note = (
        "A change is deceptive when its value goes with another task in the base cells. The drop is relative "
        "to the success with no change. Cells with a change that the policy was trained on are left out."
    )
    return ReportTable("grades", "By changed nuisance values", headings, rows, note, labels=2)


def _instructions(assessment: Assessment) -> ReportTable:
    headings = ("Policy", "Instruction", "Shortcut degree ↓", "OOD success ↑")
    rows = []
    for name, own in assessment.by_policy.items():
        compared = (row for row in own if row.is_compared and row.instruction)
        for instruction, group in group_by(compared, lambda row: row.instruction).items():
            summary = summarise(group)
            rows.append((name, instruction, _degree(summary), _rate(summary)))
    return ReportTable("instructions", "By instruction", headings, rows, "", labels=2)


def _held_out_instructions(assessment: Assessment) -> ReportTable:
    headings = ("Policy", "Instruction", "Shortcut degree ↓", "OOD success ↑", "In distribution ↑")
    rows = [
        (name, each.instruction, _degree(each.ood), _rate(each.ood), _rate(each.in_distribution))
        for name, result in assessment.policies.items()
        for each in result.held_out_instructions
    ]
    note = "These trials have phrasings that are kept out of the demos. No other figure includes them."
    return ReportTable("held_out_instructions", "Held-out instructions", headings, rows, note, labels=2)


def _agreement(assessment: Assessment) -> ReportTable:
    headings = ("Scorer", "Against", "Trials", "Same", "Cohen's kappa")
    rows = [
        (each.first, each.second, str(each.n), f"{each.share:.0%}", _number(each.kappa))
        for each in assessment.agreements
    ]
    note = "Over the four answers 0, 0.5, 1 and did nothing."
    return ReportTable("agreement", "Agreement of the scores", headings, rows, note, labels=2)


_MOTION_HEADINGS = ("SPL ↑", "Distance, cm ↓", "Length, s")


def _motion_cells(summary: TrialSummary) -> tuple[str, str, str]:
    distance_cm = None if summary.final_distance_m is None else 100 * summary.final_distance_m
    figures = _number(summary.spl), _number(distance_cm, ".1f"), _number(summary.length_s, ".1f")
    spl, distance, length = (_marked(each, summary) for each in figures)
    return spl, distance + NO_ATTEMPT_MARK * bool(distance and summary.n_did_nothing), length


def _rate(summary: TrialSummary) -> str:
    details = [f"{summary.successes}/{summary.n}", _interval(summary.success_ci)] if summary.n else []
    if voids := summary.n_voided:
        details.append(f"{summary.success_with_voids:.2f} with {voids} void{'s' * (voids > 1)} as failed")
    figure = _marked(_number(summary.success) or "n/a", summary)
    return f"{figure} ({'; '.join(details)})" if details else ""


def _degree(summary: TrialSummary, degree: ShortcutDegree | None = None) -> str:
    degree = degree or summary
    figure = _marked_degree(summary, degree)
    return figure and f"{figure} ({degree.n_scored} scored; {_interval(degree.shortcut_ci)})"


def _marked_degree(summary: TrialSummary, degree: ShortcutDegree) -> str:
    """A shortcut degree of these trials, with a mark for each kind of trial that it leaves out."""
    return _marked(_number(degree.shortcut), summary) + NO_ATTEMPT_MARK * degree.may_be_too_low


def _marked(figure: str, summary: TrialSummary) -> str:
    return figure + VOID_MARK * bool(figure and summary.n_voided)


def _interval(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}"


def _number(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)
