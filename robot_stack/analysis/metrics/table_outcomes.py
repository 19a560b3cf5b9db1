"""Reads how the trials of a lab's table went. A row is one trial, or counts the trials of one condition."""

import re
from collections.abc import Mapping

from robot_stack.analysis.metrics.table_columns import outcome_heading
from robot_stack.core.errors import InputError
from robot_stack.datasets.tables import Table
from robot_stack.datasets.tables.values import is_number

MAX_COUNTED_TRIALS = 100_000

_FRACTION = re.compile(r"(\d{1,9})\s*(?:/|of|out of)\s*(\d{1,9})(?:\s*\([\d.,]+\s*%\))?")
_RATE_ROUNDING = 0.005

Tally = tuple[int, int]
"""Successes and trials."""


def is_figure(cell: str) -> bool:
    return is_number(cell) or bool(_FRACTION.fullmatch(cell))


def counts_trials(table: Table, headings: Mapping[str, str]) -> bool:
    """Whether each row stands for several trials."""
    if "success" not in headings or "count" in headings:
        return True
    return any(map(_FRACTION.fullmatch, table.texts(headings["success"])))


def tallies_of(table: Table, headings: Mapping[str, str]) -> list[Tally]:
    heading = outcome_heading(headings)
    if not counts_trials(table, headings):
        return [(int(flag), 1) for flag in _flags(table, heading)]
    if "count" in headings:
        counts = _counts(table, headings["count"])
        tallies = [(flag * count, count) for flag, count in zip(_flags(table, heading), counts, strict=True)]
    elif any(map(_FRACTION.fullmatch, table.texts(heading))):
        tallies = [_fraction(table, heading, row, text) for row, text in enumerate(table.texts(heading))]
    elif "failures" in headings:
        pairs = zip(_counts(table, heading), _counts(table, headings["failures"]), strict=True)
        tallies = [(won, won + lost) for won, lost in pairs]
    elif "trials" not in headings:
        raise InputError(
            f"{table.path} has the column {heading!r}, but does not say of how many trials; "
            "add the column `trials` or `failures`, or name it with --column trials=HEADING."
        )
    else:
        trials = _counts(table, headings["trials"])
        successes = (
            _counts(table, heading) if "successes" in headings else _from_rates(table, heading, trials)
        )
        tallies = list(zip(successes, trials, strict=True))
    for row, (won, run) in enumerate(tallies):
        if won > run:
            raise InputError(f"{table.where(row)}: {won} successes are more than {run} trials; correct one.")
    if sum(run for _, run in tallies) > MAX_COUNTED_TRIALS:
        raise InputError(f"{table.path} counts over {MAX_COUNTED_TRIALS:,} trials, the limit; split it.")
    return tallies


def _flags(table: Table, heading: str) -> list[bool]:
    try:
        return table.flags(heading)
    except InputError as error:
        if all(map(is_number, table.texts(heading))):
            raise InputError(
                f"{error} If the column counts successes, give --column successes={heading}."
            ) from None
        raise InputError(f"{error} For a trial that does not count, write n/a.") from None


def _fraction(table: Table, heading: str, row: int, text: str) -> Tally:
    if not (found := _FRACTION.fullmatch(text)):
        raise InputError(
            f"{table.where(row)}: {text[:80]!r} in column {heading!r} is not a count like the others; "
            "write it as `7 of 10`, since a spreadsheet turns 7/10 into a date."
        )
    return int(found[1]), int(found[2])


def _counts(table: Table, heading: str) -> list[int]:
    counts, is_percentage = [], any(text.endswith("%") for text in table.texts(heading))
    for row, number in enumerate(table.numbers(heading)):
        if number is None or number < 0 or not number.is_integer() or is_percentage:
            raise InputError(f"{table.where(row)}: column {heading!r} needs a count, such as 0 or 12.")
        counts.append(int(number))
    return counts


def _from_rates(table: Table, heading: str, trials: list[int]) -> list[int]:
    successes = []
    for row, (rate, count) in enumerate(zip(table.numbers(heading), trials, strict=True)):
        if rate is None or not 0 <= rate <= 1:
            raise InputError(f"{table.where(row)}: column {heading!r} needs a rate, such as 0.7 or 70%.")
        successes.append(round(rate * count))
        if abs(successes[-1] - rate * count) > _RATE_ROUNDING * count + 1e-9:
            raise InputError(
                f"{table.where(row)}: no number of successes in {count} trials gives the rate {rate:g}; "
                "correct it, or give the counts in a column `successes`."
            )
    return successes


def with_percent_signs(table: Table, heading: str) -> Table:
    """Gives the rates the % that only their heading has. A workbook stores 70% as 0.7, which needs none."""
    texts = table.texts(heading)
    if "%" not in heading or any(text.endswith("%") for text in texts):
        return table
    if max(filter(None, table.numbers(heading)), default=0) <= 1:
        return table
    return table.with_column(heading, [text and f"{text}%" for text in texts])
