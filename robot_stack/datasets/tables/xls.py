"""Reads the cells of an old Excel workbook."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robot_stack.datasets.tables.sheet import Page


def visible_pages(path: Path) -> Iterator[Page]:
    import xlrd

    def value_of(cell: Any) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    with xlrd.open_workbook(path, io.StringIO(), formatting_info=True, ragged_rows=True) as book:
        for sheet in (each for each in book.sheets() if each.visibility == 0):
            page = Page(path, sheet.name, is_alone=book.nsheets == 1)
            for row in range(sheet.nrows):
                page.add_row(row + 1, map(value_of, sheet.row(row)))
            for top, bottom, left, right in sheet.merged_cells:
                page.merge(top + 1, bottom, left + 1, right)
            yield page
