"""Finds the rows below the header that are not data: the header again, totals and footnotes."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from robot_stack.core.errors import InputError
from robot_stack.datasets.tables.sheet import Sheet, filled
from robot_stack.datasets.tables.spelling import BREAK, name_key
from robot_stack.datasets.tables.values import is_number

_TOTAL_WORDS = r"(?:grand |sub-? ?)?totals?|sum|average|mean|overall|summe|gesamt|totale?|合计|总计"
_TOTAL = re.compile(rf"(?:{_TOTAL_WORDS}) ?(?::|\(.*\))?", re.IGNORECASE)
_NEVER_A_LABEL = re.compile(r"(?:grand|sub).*|.*:", re.IGNORECASE)
_LAST_ROWS = 5


def find_non_data_rows(
    sheet: Sheet, names: list[str], columns: list[list[str]], lines: list[int]
) -> dict[int, str]:
    """Maps the index of each such row to a description, such as "a footnote"."""
    keys = [name_key(name) for name in names]
    starts = "|".join([_TOTAL_WORDS, *(re.escape(key).replace("_", r"[\s_]+") for key in keys)])
    suspects = {*_rows_starting(starts, columns[0]), *range(max(len(lines) - _LAST_ROWS, 0), len(lines))}
    non_data, totals = {}, []
    for row in sorted(suspects):
        cells = [column[row] for column in columns]
        if name_key(cells[0]) in keys and _repeats_header(sheet.at(lines[row]), cells, keys):
            non_data[row] = "the header again"
        elif _TOTAL.fullmatch(next(filter(None, cells), "")):
            totals.append(row)
    non_data |= dict.fromkeys(_footnotes(columns, lines), "a footnote")
    if totals:
        apart = {*non_data, *totals}
        data = [[cell for row, cell in enumerate(column) if row not in apart] for column in columns]
        non_data |= dict.fromkeys(_totals(sheet, columns, lines, totals, data), "a row of totals")
    return non_data


def _rows_starting(pattern: str, column: list[str]) -> Iterator[int]:
    text = BREAK + BREAK.join(column).casefold()
    row, position = -1, 0
    for match in re.finditer(rf"\0\ufeff?(?:{pattern}) ?(?::|\([^\0]*\))?(?![^\0])", text):
        row += text.count(BREAK, position, match.start() + 1)
        position = match.start() + 1
        yield row


def _repeats_header(where: str, cells: list[str], keys: list[str]) -> bool:
    found = [name_key(cell) for cell in cells]
    if found != keys and len(set(filter(None, found)) & set(keys)) > max(len(keys) // 2, 1):
        raise InputError(f"{where} starts a second table with other columns; keep one table in a file.")
    return found == keys


def _footnotes(columns: list[list[str]], lines: list[int]) -> range:
    """The last rows, if each is a single cell of prose and an empty row separates them from the data."""
    for row in range(len(lines) - 1, max(len(lines) - _LAST_ROWS - 1, 0), -1):
        cells = filled([column[row] for column in columns])
        if cells != [columns[0][row]] or " " not in cells[0]:
            break
        if lines[row] > lines[row - 1] + 1:
            is_prose = len(cells[0].split()) > max(len(cell.split()) for cell in columns[0][:row])
            return range(row, len(lines)) if is_prose and len(columns) > 1 else range(0)
    return range(0)


def _totals(
    sheet: Sheet, columns: list[list[str]], lines: list[int], rows: list[int], data: list[list[str]]
) -> Iterator[int]:
    """The `rows` that hold totals. The word alone is not enough, as `total` may also be a label."""
    numeric = [any(column) and all(map(is_number, filter(None, set(column)))) for column in data]
    full = [bool(column) and all(column) for column in data]
    uses = Counter(filled([column[row] for column in columns])[0].casefold() for row in rows)
    for row in rows:
        cells = [column[row] for column in columns]
        word = filled(cells)[0]
        once = uses[word.casefold()] == 1 and columns[cells.index(word)].count(word) == 1
        only_figures = all(is_number(cell) for cell in filled(cells) if cell != word)
        lacks_label = any(full[at] and not numeric[at] and not cell for at, cell in enumerate(cells))
        out_of_place = numeric[cells.index(word)] or _NEVER_A_LABEL.fullmatch(word)
        if out_of_place or (only_figures and lacks_label and once):
            yield row
        elif only_figures and once and rows[0] >= len(data[0]):
            if not any(numeric[at] and _sums(cell, data[at]) for at, cell in enumerate(cells)):
                raise InputError(
                    f"{sheet.at(lines[row])}: {word!r} could start a row of totals or of data; "
                    "remove the row, or move it up if it is data."
                )
            yield row


def _sums(cell: str, column: list[str]) -> bool:
    try:
        total, *parts = (float(each.replace(",", ".")) for each in [cell, *filled(column)])
    except ValueError:
        return False
    return total > max(parts) and math.isclose(total, sum(parts))
