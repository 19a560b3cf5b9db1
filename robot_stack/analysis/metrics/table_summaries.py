"""Finds the rows that sum or average other rows, in a table that counts the trials of each condition.

The table's reader skips a total that starts its row. A total for each policy stands in a later column.
"""

import re
from collections.abc import Mapping

from robot_stack.analysis.metrics.table_outcomes import is_figure, tallies_of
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


def _is_summary_word(cell: str) -> bool:
    return bool(_AVERAGE.fullmatch(cell) or _TOTAL.fullmatch(cell))


def _covers(summary: tuple[str, ...], condition: tuple[str, ...]) -> bool:
    """Whether the condition has each label that the summary has, such as its split."""
    return all(
        label == other
        for label, other in zip(summary, condition, strict=True)
        if label and not (_is_summary_word(label) or is_figure(label))
    )
