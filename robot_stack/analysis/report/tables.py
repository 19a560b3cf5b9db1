"""The report's tables, in the papers' form. The terminal, the page, Markdown and LaTeX all show these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.results import Degree, TrialSummary, summarise
from robot_stack.design.suite import Grade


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
        used = [
            place
            for place in range(len(self.headings))
            if place < self.labels or any(row[place] for row in self.rows)
        ]
        rows = [[row[place] or "n/a" for place in used] for row in self.rows]
        return ReportTable(
            self.name, self.title, [self.headings[place] for place in used], rows, self.note, self.labels
        )


def tables_of(found: Assessment) -> dict[str, ReportTable]:
    makers = (_results, _comparisons, _motion, _grades, _instructions, _agreement)
    made = (make(found).without_empty_columns() for make in makers)
    return {table.name: table for table in made if table.rows}


def _results(found: Assessment) -> ReportTable:
    return ReportTable(
        "results",
        "Results",
        (
            "Policy",
            "Shortcut degree ↓",
            "By raters ↓",
            "OOD success ↑",
            "In distribution ↑",
            "Did nothing",
            "Nothing, by raters",
            "Voided",
        ),
        [
            (
                name,
                _degree(each.ood),
                _degree(each.ood.human),
                _rate(each.ood),
                _rate(each.in_distribution),
                str(each.ood.n_did_nothing)
                * any(other.ood.n_did_nothing for other in found.policies.values()),
                str(each.ood.human.n_did_nothing)
                * any(other.ood.human.n_did_nothing for other in found.policies.values()),
                str(found.n_voided(name)) * bool(found.voided),
            )
            for name, each in found.policies.items()
        ],
        "Ranges are 95% Wilson intervals. The shortcut degree is the mean score of the OOD trials: 1 for "
        "the decoy, "
        "0 for the instructed object, 0.5 in between. A trial with no attempt has no score.",
    )


def _comparisons(found: Assessment) -> ReportTable:
    return ReportTable(
        "comparisons",
        "Differences in OOD success",
        ("Policy", "Against", "Pairs", "Won", "Lost", "p, paired", "p, unpaired", "p, anytime"),
        [
            (
                each.first,
                each.second,
                *(str(count) * bool(each.pairs) for count in (each.pairs, each.only_first, each.only_second)),
                *map(_p, (each.p_paired, each.p_unpaired, each.p_anytime)),
            )
            for each in found.comparisons
        ],
        "Paired is McNemar's exact test and unpaired Fisher's, with Holm's correction. "
        "If the number of trials "
        "depended on their results, only the anytime p holds.",
        labels=2,
    )


def _motion(found: Assessment) -> ReportTable:
    def rows() -> Iterator[Sequence[str]]:
        for name, each in found.policies.items():
            for kind, summary in (("OOD", each.ood), ("in distribution", each.in_distribution)):
                if summary.spl is not None:
                    yield name, kind, *_path(summary)

    return ReportTable(
        "motion",
        "Motion",
        ("Policy", "Trials", *_PATH),
        list(rows()),
        "SPL is success weighted by the straight path over the path taken. "
        "The distance is from the gripper to the "
        "target where its approach ends.",
        labels=2,
    )


def _grades(found: Assessment) -> ReportTable:
    return ReportTable(
        "grades",
        "By changed nuisance values",
        ("Policy", "Grade", "Success ↑", "Drop ↓", "Shortcut degree ↓", *_PATH),
        [
            (
                name,
                str(Grade(each.changes, each.deceptive)),
                _rate(each.summary),
                _number(each.relative_drop, ".0%"),
                _number(each.summary.shortcut),
                *_path(each.summary),
            )
            for name, result in found.policies.items()
            for each in result.grades
        ],
        "A change is deceptive when its value goes with another task in the base cells. "
        "The drop is relative to the "
        "success with no change. Cells with a change that the policy was trained on are left out.",
        labels=2,
    )


def _instructions(found: Assessment) -> ReportTable:
    def rows() -> Iterator[Sequence[str]]:
        for name, own in found.by_policy.items():
            for instruction in dict.fromkeys(row.instruction for row in own if row.ood and row.instruction):
                summary = summarise([row for row in own if row.ood and row.instruction == instruction])
                yield name, instruction, _degree(summary), _rate(summary)

    headings = ("Policy", "Instruction", "Shortcut degree ↓", "OOD success ↑")
    return ReportTable("instructions", "By instruction", headings, list(rows()), "", labels=2)


def _agreement(found: Assessment) -> ReportTable:
    return ReportTable(
        "agreement",
        "Agreement of the scores",
        ("Scorer", "Against", "Trials", "Same", "Cohen's kappa"),
        [
            (each.first, each.second, str(each.n), f"{each.share:.0%}", _number(each.kappa))
            for each in found.agreements
        ],
        "Over the four answers 0, 0.5, 1 and did nothing.",
        labels=2,
    )


_PATH = ("SPL ↑", "Distance, cm ↓", "Length, s")


def _path(summary: TrialSummary) -> tuple[str, str, str]:
    distance_cm = None if summary.final_distance_m is None else 100 * summary.final_distance_m
    return _number(summary.spl), _number(distance_cm, ".1f"), _number(summary.length_s, ".1f")


def _rate(summary: TrialSummary) -> str:
    low, high = summary.success_ci
    return (
        f"{summary.success:.2f} ({summary.successes}/{summary.n}; {low:.2f} to {high:.2f})"
        if summary.n
        else ""
    )


def _degree(degree: Degree) -> str:
    low, high = degree.shortcut_ci
    return (
        f"{degree.shortcut:.2f} ({degree.n_scored} scored; {low:.2f} to {high:.2f})"
        if degree.n_scored
        else ""
    )


def _number(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)


def _p(value: float | None) -> str:
    return _number(value, "#.2g")
