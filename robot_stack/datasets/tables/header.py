"""Finds the row that names the columns."""

from collections.abc import Sequence
from itertools import pairwise

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.tables.sheet import MAX_COLUMNS, Row, Sheet, filled
from robot_stack.datasets.tables.spelling import name_key, tidy
from robot_stack.datasets.tables.values import is_number

Need = str | tuple[str, ...]
"""A column that must be there: its name, or all the names that it may have, the usual one first."""


class MissingColumnError(InputError):
    """The table lacks a column that is needed."""


def find_header(top: list[Row], needs: Sequence[Need]) -> tuple[int, int]:
    """The header's index in `top`, which is not empty, and how many of `needs` it has."""
    found, widest = [], 0
    for _, cells in top:
        count, width = len(needs) - len(_missing(needs, cells[:MAX_COLUMNS])), len(filled(cells))
        # One name alone, below a row that is as wide, is a value such as "success".
        found.append(0 if count == 1 < len(needs) and width <= widest else count)
        widest = max(widest, width)
    most = max(found)
    if not most:
        return _below_title(top), 0
    matches = [index for index, count in enumerate(found) if count == most]
    # A title may be the very name of a column.
    return next((index for index in matches if len(filled(top[index][1])) > 1), matches[0]), most


def column_names(sheet: Sheet, header: Row, needs: Sequence[Need]) -> list[str]:
    """The header's names, without trailing empty ones. Raises if one is missing or repeated."""
    line, cells = header
    if len(cells) > MAX_COLUMNS:
        raise InputError(f"{sheet.source} has over {MAX_COLUMNS:,} columns, the limit; remove some.")
    names = [tidy(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    keys = [name_key(name) for name in names if name]
    missing = _missing(needs, names)
    if not keys or ((missing or not needs) and is_number(keys[0])):
        raise InputError(f"{sheet.at(line)} holds values, not names; add a header that names the columns.")
    if missing:
        spare = [key for key in keys if len(_missing(needs, [key])) == len(needs)]
        raise MissingColumnError(f"{sheet.at(line)}: {no_column(missing[0], spare or keys)}")
    for index, key in enumerate(keys):
        if key in keys[:index]:
            raise InputError(f"{sheet.at(line)}: two columns are named {key[:80]!r}; rename or remove one.")
    return names


def no_column(name: str, keys: Sequence[str]) -> str:
    return f"{unknown('column', name, (key[:80] for key in keys))} The table needs it; add it or rename one."


def _missing(needs: Sequence[Need], cells: Sequence[str]) -> list[str]:
    keys = set(map(name_key, cells))
    choices = ((need,) if isinstance(need, str) else need for need in needs)
    return [names[0] for names in choices if keys.isdisjoint(map(name_key, names))]


def _below_title(top: list[Row]) -> int:
    """The index of the first row that is not a title: a single cell, or a narrower row above a blank."""
    widths = [len(filled(cells)) for _, cells in top]
    first = next((index for index, width in enumerate(widths) if width > 1), 0)
    for index, (above, below) in enumerate(pairwise(top), start=1):
        set_apart = index > first and below[0] > above[0] + 1
        if set_apart and widths[index] > max(widths[:index]) and not any(map(is_number, below[1])):
            return index
    return first
