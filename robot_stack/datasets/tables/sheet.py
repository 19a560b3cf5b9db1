"""A table's raw rows before the header is known, and the limits on its size."""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from robot_stack.core.errors import InputError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 20_000_000
HEADER_ROWS = 50
"""The header is among this many rows from the top, not counting empty ones."""


Row = tuple[int, list[str]]
"""A line number and its cells."""

UNCALCULATED = "#UNCALCULATED!"
"""The text of a formula cell whose result is not stored in the workbook."""


@dataclass(frozen=True)
class Sheet:
    source: str
    """The file, and the sheet if it has several, as messages name them."""
    top: list[Row]
    """The first rows that are not empty."""
    rest: Iterator[Row]
    unit: str = "line"
    point_is_usual: bool = True
    """Whether 1.234 is a fraction unless its column says otherwise."""
    notes: list[str] = field(default_factory=list)

    def at(self, line: int) -> str:
        return f"{self.source}, {self.unit} {line}"


def filled(cells: list[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


class Page:
    """The cells of one sheet of a workbook, as its reader collects them. Rows and columns count from 1."""

    def __init__(self, path: Path, title: str, *, is_alone: bool) -> None:
        self.title, self.source = title, str(path) if is_alone else f"{path}, sheet {title!r}"
        self.rows: dict[int, list[str]] = {}
        """Those that are not empty."""
        self._cells = 0

    def add_row(self, number: int, values: Iterable[object]) -> None:
        row = list(map(_text_of, values))
        self._cells += len(row)
        while row and not row[-1]:
            row.pop()
        self.check_room(number, len(row))
        if filled(row):
            self.rows[number] = row

    def put(self, number: int, left: int, right: int, text: str) -> None:
        self.check_room(number, right)
        row = self.rows.setdefault(number, [])
        row.extend([""] * (right - len(row)))
        row[left - 1 : right] = [text] * (right - left + 1)

    def merge(self, top: int, bottom: int, left: int, right: int) -> None:
        """Gives a merged cell's value to every cell that it covers. A title stays a lone cell."""
        first = self.rows.get(top, [])
        if top == bottom and len(filled(first)) == 1:
            return
        self._cells += (bottom - top + 1) * right
        self.check_room(bottom, right)
        if text := "".join(first[left - 1 : left]):
            for number in filter(self.rows.__contains__, range(top, bottom + 1)):
                self.put(number, left, right, text)

    def check_room(self, row: int, column: int, more_cells: int = 0) -> None:
        if row > MAX_ROWS or column > MAX_COLUMNS or self._cells + more_cells > MAX_CELLS:
            raise InputError(
                f"{self.source} is over the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or "
                f"{MAX_CELLS:,} cells; copy the table alone to a new workbook."
            )


def _text_of(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel's own precision, at which 1.0 is 1 and 0.1 + 0.2 is 0.3.
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).replace("_x000D_", "")
