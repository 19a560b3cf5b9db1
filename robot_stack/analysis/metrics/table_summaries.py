"""Finds the rows that sum or average other rows of a table of trials.

The table's reader skips a total that starts its row. A total for each policy stands in a later column.
"""

import re
from collections.abc import Mapping

from robot_stack.analysis.metrics.table_outcomes import is_figure, tallies_of
from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.datasets.tables import Table

_AVERAGE = re.compile(r"(?:average|avg|mean|平均)\W*(?:\(.*\))?", re.IGNORECASE)
_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?totals?|sum|overall|all(?: \w+)?|combined|gesamt|合计|总计|合計)\W*(?:\(.*\))?",
    re.IGNORECASE,
)


def without_summaries(table: Table, headings: Mapping[str, str]) -> tuple[Table, list[str]]:
    """The rows of conditions, and notes. `total` or `all` may name a condition, so its sums are checked."""
    rows, policies = table.label_rows(), table.labels(headings["policy"])
    marked = {row: cells for row, cells in enumerate(rows) if any(map(_is_summary_word, cells))}
    conditions = [row for row in range(len(rows)) if row not in marked]
    tallies = (
        dict(zip(conditions, tallies_of(table.only(conditions), headings), strict=True)) if marked else {}
    )
    skipped, notes = [], []
    for row, cells in marked.items():
        own = [
            each for each in conditions if policies[each] == policies[row] or _is_summary_word(policies[row])
        ]
        if not own:
            continue
        parts = [tallies[each] for each in own if _covers(cells, rows[each])]
        total = tuple(map(sum, zip(*parts, strict=True)))
        if any(map(_AVERAGE.fullmatch, cells)) or tallies_of(table.only([row]), headings) == [total]:
            skipped.append(row)
        else:
            notes.append(
                f"{table.where(row)} counts as a condition of its own, as it is not the sum of the others. "
                "If it summarises them, remove it."
            )
    if skipped:
        lines = ", ".join(str(table.line(row)) for row in skipped)
        notes.insert(0, f"Skipped the totals or averages of other rows, on line {lines:.200}.")
    return table.only(sorted(set(range(len(rows))) - set(skipped))), notes


def check_single_trials(table: Table, headings: Mapping[str, str]) -> list[str]:
    """Refuses a summary among rows of one trial each. A total of 0 or 1 may be a trial, and gets a note."""
    heading = headings["success"]
    outcomes, policies = table.texts(heading), table.labels(headings["policy"])
    marked = [
        row
        for row, cells in enumerate(table.label_rows())
        if is_figure(outcomes[row]) and any(map(_is_summary_word, cells))
    ]
    for row, number in zip(marked, table.only(marked).numbers(heading), strict=True):
        if number not in (0, 1):
            raise InputError(
                f"{table.where(row)} looks like a total or an average, among rows of one trial each; remove "
                f"all such rows. If every row counts successes, give --column successes={heading}."
            )
    return [
        f"{table.where(row)} counts as one trial. If it summarises the others, remove it."
        for row, *others in group_by(marked, policies.__getitem__).values()
        if not others
    ]


def _is_summary_word(cell: str) -> bool:
    return bool(_AVERAGE.fullmatch(cell) or _TOTAL.fullmatch(cell))


def _covers(summary: tuple[str, ...], condition: tuple[str, ...]) -> bool:
    """Whether the condition has each label that the summary has, such as its split."""
    return all(
        label == other
        for label, other in zip(summary, condition, strict=True)
        if label and not (_is_summary_word(label) or is_figure(label))
    )
