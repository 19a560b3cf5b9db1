"""A table's columns, read as the kind of value that the caller expects."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from robot_stack.core.errors import InputError, and_more
from robot_stack.datasets.tables.header import no_column
from robot_stack.datasets.tables.sheet import UNCALCULATED, Sheet
from robot_stack.datasets.tables.spelling import merge_labels, name_key
from robot_stack.datasets.tables.values import CellError, to_flag, to_numbers

_FORMULA_ERRORS = {
    UNCALCULATED,
    "#DIV/0!",
    "#N/A",
    "#NAME?",
    "#NULL!",
    "#NUM!",
    "#REF!",
    "#SPILL!",
    "#VALUE!",
}
_MOST_SHOWN = 5


class Table:
    """A table that was read. A method that takes a column's name returns a list with an entry a row."""

    def __init__(self, path: Path, sheet: Sheet, columns: Mapping[str, list[str]], lines: list[int]) -> None:
        self.path = path
        self.columns = tuple(columns)
        self._sheet = sheet
        self._cells = {name_key(name): cells for name, cells in columns.items()}
        self._lines = lines

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def notes(self) -> list[str]:
        """Notes on what was merged or skipped. `labels` adds to them, so show them after calling it."""
        return list(dict.fromkeys(self._sheet.notes))

    def only(self, rows: Sequence[int]) -> "Table":
        columns = {name: [self._cells[name_key(name)][row] for row in rows] for name in self.columns}
        return Table(self.path, self._sheet, columns, [self._lines[row] for row in rows])

    def with_column(self, name: str, cells: list[str]) -> "Table":
        """A copy in which this column has other cells."""
        columns = {
            each: self._cells[name_key(each)] for each in self.columns if name_key(each) != name_key(name)
        }
        return Table(self.path, self._sheet, columns | {name: cells}, self._lines)

    def has(self, name: str) -> bool:
        return name_key(name) in self._cells

    def line(self, row: int) -> int:
        """The file's line, or the sheet's row, on which a row starts. Rows count from 0, lines from 1."""
        return self._lines[row]

    def where(self, row: int) -> str:
        """Starts a message about a row, as in `tags.csv, line 7`."""
        return self._sheet.at(self.line(row))

    def label_rows(self) -> list[tuple[str, ...]]:
        """Each row's cells, with spellings merged as in `labels`. It checks nothing, and adds no note."""
        return list(zip(*(merge_labels(cells)[0] for cells in self._cells.values()), strict=True))

    def texts(self, name: str) -> list[str]:
        return list(self._column(name))

    def labels(self, name: str, *, allow_empty: bool = False) -> list[str]:
        """A categorical column. Spellings that differ in case, width, spacing or a final stop are merged."""
        labels, merged = merge_labels(self._column(name))
        if not allow_empty and "" in labels:
            raise self._empty(name, labels.index(""))
        if merged:
            shown = ", ".join(f"{old!r} as {new!r}" for old, new in islice(merged.items(), _MOST_SHOWN))
            more = and_more(len(merged) - _MOST_SHOWN)
            self._sheet.notes.append(f"{self._sheet.source}, column {name!r}: read {shown}{more}.")
        return labels

    def numbers(self, name: str) -> list[float | None]:
        """A numeric column, with None for an empty cell."""
        cells = self._column(name)
        try:
            numbers = to_numbers(dict.fromkeys(filter(None, cells)), self._sheet.point_is_usual)
        except CellError as error:
            raise self._wrong(name, error.cell, str(error)) from None
        return list(map(numbers.get, cells))

    def flags(self, name: str) -> list[bool]:
        """A yes-or-no column. An empty cell is an error, as it could mean either no or unknown."""
        cells = self._column(name)
        if "" in cells:
            raise self._empty(name, cells.index(""))
        try:
            flags = {cell: to_flag(cell) for cell in dict.fromkeys(cells)}
        except CellError as error:
            raise self._wrong(name, error.cell, str(error)) from None
        return list(map(flags.__getitem__, cells))

    def _column(self, name: str) -> list[str]:
        if not self.has(name):
            raise InputError(f"{self._sheet.source}: {no_column(name, list(self._cells))}")
        cells = self._cells[name_key(name)]
        fault = next(filter(_FORMULA_ERRORS.__contains__, cells), None)
        if fault == UNCALCULATED:
            raise InputError(
                f"{self.where(cells.index(fault))}: the formula in column {name!r} has no stored result; "
                "recalculate the workbook in Excel or LibreOffice and save it."
            )
        if fault:
            raise self._wrong(name, fault, "is a formula's error; correct the formula.")
        return cells

    def _empty(self, name: str, row: int) -> InputError:
        return InputError(f"{self.where(row)}: column {name!r} is empty; fill it in, or remove the row.")

    def _wrong(self, name: str, cell: str, problem: str) -> InputError:
        row = self._cells[name_key(name)].index(cell)
        return InputError(f"{self.where(row)}: {cell[:80]!r} in column {name!r} {problem}")
