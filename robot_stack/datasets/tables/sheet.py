"""A table's raw rows before the header is known, and the limits on its size."""

from collections.abc import Iterator
from dataclasses import dataclass, field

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


def check_size(source: str, rows: int, columns: int, cells: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or cells > MAX_CELLS:
        raise InputError(
            f"{source} is over the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} "
            "cells; copy the table alone to a new workbook."
        )
