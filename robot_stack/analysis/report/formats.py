"""Writes tables as CSV and Markdown, escaping any text that would be run or typeset as markup."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.results import TrialSummary
from robot_stack.analysis.report.tables import ReportTable

_RESULT_COLUMNS = (
    "policy checkpoint trials n successes success success_low success_high shortcut shortcut_low "
    "shortcut_high n_scored n_did_nothing human_shortcut human_n_scored human_n_did_nothing spl "
    "final_distance_m length_s n_third n_voided success_with_voids success_with_voids_low "
    "success_with_voids_high"
)
_TRIAL_COLUMNS = (
    "id policy checkpoint scene instruction ood success shortcut human_score positions spl "
    "final_distance_m length_s grade held_out_instruction third void"
)
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!]")
LINE_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """The file starts with a byte-order mark, without which Excel guesses another encoding."""
    text = io.StringIO()
    csv.writer(text).writerows([list(map(_csv_safe, row)) for row in (headings, *rows)])
    return text.getvalue().encode("utf-8-sig")


def results_csv(assessment: Assessment) -> bytes:
    def figures(each: TrialSummary) -> tuple[object, ...]:
        success = each.n, each.successes, each.success, *each.success_ci
        shortcut = each.shortcut, *each.shortcut_ci, each.n_scored, each.n_did_nothing
        human = each.human.shortcut, each.human.n_scored, each.human.n_did_nothing
        motion = each.spl, each.final_distance_m, each.length_s
        voids = each.n_voided, each.success_with_voids, *each.success_with_voids_ci
        return *success, *shortcut, *human, *motion, each.n_third, *voids

    rows = (
        (name, each.checkpoint, kind, *figures(summary))
        for name, each in assessment.policies.items()
        for kind, summary in (("ood", each.ood), ("in_distribution", each.in_distribution))
    )
    return as_csv(_RESULT_COLUMNS.split(), rows)


def trials_csv(assessment: Assessment) -> bytes:
    """One row for each trial, with the void ones last. `report` can read the file back."""
    names = _TRIAL_COLUMNS.split()
    voids = (row for rows in assessment.by_policy.values() for row in rows if row.void)
    return as_csv(names, ([getattr(row, name) for name in names] for row in (*assessment.rows, *voids)))


def as_markdown(tables: Iterable[ReportTable], caveats: Sequence[str]) -> bytes:
    def escaped(text: str) -> str:
        plain_text = (
            LINE_BREAKS.sub(" ", text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        )
        return _MARKDOWN.sub(r"\\\g<0>", plain_text)

    parts = [f"**Caution:** {escaped(caveat)}" for caveat in caveats]
    for table in tables:
        lines = [list(map(escaped, row)) for row in (table.headings, *table.rows)]
        lines.insert(1, ["---" if place < table.labels else "--:" for place in range(len(table.headings))])
        parts += [f"## {table.title}", "\n".join(f"| {' | '.join(line)} |" for line in lines), table.note]
    return ("\n\n".join(filter(None, parts)) + "\n").encode()


def _csv_safe(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return int(value)
    if not isinstance(value, str):
        return value
    text = LINE_BREAKS.sub(" ", value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
