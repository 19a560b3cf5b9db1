"""Finds the columns of a lab's table of trials, under whichever headings the lab gave them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets.tables import Table, read_table
from robot_stack.datasets.tables.header import MissingColumnError
from robot_stack.datasets.tables.spelling import name_key

_OTHER_HEADINGS: dict[str, tuple[str, ...]] = {
    "policy": ("model", "method", "agent", "policy_name", "model_name"),
    "success": ("result", "outcome", "succeeded", "is_success"),
    "successes": ("n_success", "num_success", "num_successes"),
    "success_rate": ("success_rate_(%)", "success_rate_%", "success_(%)", "success_%"),
    "trials": ("n", "n_trials", "num_trials", "attempts", "rollouts", "episodes"),
    "failures": ("fails", "fail", "failure", "failed", "n_fail", "num_failures"),
    "count": (),
    "shortcut": (),
    "ood": (),
    "scene": (),
    "void": ("voided",),
    "checkpoint": (),
    "instruction": (),
    "held_out_instruction": (),
}
"""Each column that a report reads, and the headings that stand for it where its own is missing."""
_OUTCOMES = ("success", "successes", "success_rate")
"""A table needs one of these."""


def parse_columns(options: Sequence[str]) -> dict[str, str]:
    """Maps each column to the heading that `--column COLUMN=HEADING` gives it."""
    headings: dict[str, str] = {}
    for option in options:
        column, _, heading = (part.strip() for part in option.partition("="))
        if not heading:
            raise InputError(f"--column {option} names no heading; write it as in --column policy=model.")
        check_choice(f"--column {option}", "column", name_key(column), _OTHER_HEADINGS)
        if headings.setdefault(name_key(column), heading) != heading:
            raise InputError(f"--column gives {column} two headings; keep one.")
    return headings


def outcome_heading(headings: Mapping[str, str]) -> str:
    return next(headings[column] for column in _OUTCOMES if column in headings)


def count_like_heading(table: Table) -> str | None:
    """A heading which suggests that the rows are counts."""
    headings = ("trials", *_OTHER_HEADINGS["trials"], "failures", *_OTHER_HEADINGS["failures"], "count")
    return next(filter(table.has, headings), None)


def read_columns(path: Path, given: Mapping[str, str]) -> tuple[Table, dict[str, str]]:
    """The table, and the heading of each column that it has. `given` ones take precedence."""
    taken = set(map(name_key, given.values()))

    def choices(column: str) -> tuple[str, ...]:
        usual = (name for name in (column, *_OTHER_HEADINGS[column]) if name not in taken)
        return (given[column],) if column in given else tuple(usual)

    outcomes = [column for column in _OUTCOMES if column in given] or _OUTCOMES
    needs = [choices("policy") or "policy", tuple(name for column in outcomes for name in choices(column))]
    try:
        table = read_table(path, [*needs, *(given[each] for each in given.keys() - {"policy", *_OUTCOMES})])
    except MissingColumnError as error:
        raise InputError(
            f"{error} Or name it, as in --column policy=HEADING --column success=HEADING, "
            "or successes=HEADING or success_rate=HEADING for rows that count trials."
        ) from None
    found = {column: next(filter(table.has, choices(column)), "") for column in _OTHER_HEADINGS}
    outcome = next(filter(found.__getitem__, sorted(outcomes, key=lambda each: found[each] != each)))
    unused = {*_OUTCOMES, *["trials"] * (outcome == "success")} - {outcome}
    if outcome != "successes" or found["trials"]:
        unused.add("failures")
    if outcome != "success" or "count" not in given:  # Unasked, it might be the trial's number.
        unused.add("count")
    return table, {column: heading for column, heading in found.items() if heading and column not in unused}
