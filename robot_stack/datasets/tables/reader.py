"""Reads a file into a `Table`: detects its format, finds the header, and collects the rows below it."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from pathlib import Path

from robot_stack.core.errors import InputError, and_more
from robot_stack.core.grouping import group_by
from robot_stack.datasets.tables.delimited import read_delimited
from robot_stack.datasets.tables.header import Need, column_names, find_header
from robot_stack.datasets.tables.non_data_rows import find_non_data_rows
from robot_stack.datasets.tables.sheet import MAX_BYTES, MAX_CELLS, MAX_ROWS, Row, Sheet, filled
from robot_stack.datasets.tables.table import Table
from robot_stack.datasets.tables.workbook import SIGNATURES, read_workbook

_BATCH_CELLS = 10_000
_OTHER_KINDS = {
    b"\x1f\x8b": "compressed",
    b"%PDF": "a PDF",
    b"PAR1": "a Parquet file",
    b"<?xml": "XML",
    b"<html": "a web page",
    b"<!DOCTYPE": "a web page",
    b"{\\rtf": "rich text",
}


def read_table(path: Path, needs: Sequence[Need] = ()) -> Table:
    """Reads text or a workbook. `needs` are columns that must be there; they also locate the header."""
    needs = list(dict.fromkeys(needs))
    sheet = _open(path, needs)
    if not sheet.top:
        raise InputError(f"{path} is empty; add a header and rows.")
    index, _ = find_header(sheet.top, needs)
    names = column_names(sheet, sheet.top[index], needs)
    if index:
        sheet.notes.append(f"{sheet.at(sheet.top[index][0])} is the header; passed over what is above it.")
    columns, lines = _body(sheet, chain(sheet.top[index + 1 :], sheet.rest), len(names))
    for number, (name, column) in enumerate(zip(names, columns, strict=True), start=1):
        if not name and any(column):
            sheet.notes.append(f"{sheet.source}: passed over column {number}, which has no name.")
    used = [bool(name) or any(column) for name, column in zip(names, columns, strict=True)]
    names, columns = list(compress(names, used)), list(compress(columns, used))
    if non_data := find_non_data_rows(sheet, names, columns, lines):
        for kind, (first, *others) in group_by(non_data, non_data.__getitem__).items():
            sheet.notes.append(f"{sheet.at(lines[first])}{and_more(len(others))}: passed over {kind}.")
        keep = [row not in non_data for row in range(len(lines))]
        columns, lines = [list(compress(column, keep)) for column in columns], list(compress(lines, keep))
    if not lines:
        raise InputError(f"{sheet.source} has no rows below its header; add some.")
    return Table(path, sheet, dict(compress(zip(names, columns, strict=True), names)), lines)


def _open(path: Path, needs: Sequence[Need]) -> Sheet:
    try:
        if not path.is_file():
            raise InputError(f"There is no file {path}; check the path.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 2**20} MiB, the limit for a table; split it.")
        with path.open("rb") as file:
            start = file.read(16)
        for mark, kind in _OTHER_KINDS.items():
            if start.startswith(mark):
                raise InputError(f"{path} is {kind}; save the table as plain .xlsx or CSV.")
        return read_workbook(path, needs) if start.startswith(SIGNATURES) else read_delimited(path, needs)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check its permissions.") from None


def _body(sheet: Sheet, rows: Iterable[Row], width: int) -> tuple[list[list[str]], list[int]]:
    columns: list[list[str]] = [[] for _ in range(width)]
    cells: list[str] = []  # Flat, since a list for each row would keep the garbage collector busy.
    lines: list[int] = []
    short: list[int] = []
    for line, row in rows:
        if not (row and row[0].strip()) and not filled(row):
            continue
        if len(row) > width:
            if surplus := filled(row[width:]):
                quote = ", or quote the cell that holds a separator" if sheet.unit == "line" else ""
                raise InputError(
                    f"{sheet.at(line)}: {surplus[0][:80]!r} is beyond the last named column; "
                    f"name its column{quote}."
                )
            del row[width:]
        elif len(row) < width:
            short.append(line)
            row += [""] * (width - len(row))
        cells += row
        lines.append(line)
        if len(cells) > _BATCH_CELLS:
            _move_to_columns(sheet, cells, columns)
    _move_to_columns(sheet, cells, columns)
    if short and sheet.unit == "line":
        more = and_more(len(short) - 1)
        sheet.notes.append(f"{sheet.at(short[0])}{more}: fewer cells than the header; the last are empty.")
    return columns, lines


def _move_to_columns(sheet: Sheet, cells: list[str], columns: list[list[str]]) -> None:
    """Moves whole rows to the columns. Equal cells share one string, which saves memory and later hashing."""
    for start, column in enumerate(columns):
        part = cells[start :: len(columns)]
        stripped = {cell: cell.strip() for cell in set(part)}
        column += map(stripped.__getitem__, part)
    cells.clear()
    most = min(MAX_ROWS, MAX_CELLS // len(columns))
    if len(columns[0]) > most:
        raise InputError(f"{sheet.source} has over {most:,} rows, the limit at its width; split it.")
