"""Reads the one sheet of an xlsx workbook that holds the table."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from robot_stack.core.errors import InputError
from robot_stack.datasets.tables.header import find_header
from robot_stack.datasets.tables.sheet import HEADER_ROWS, UNCALCULATED, Sheet, check_size, filled
from robot_stack.datasets.tables.spelling import name_key

MAX_UNPACKED_BYTES = 64 * 2**20
"""The limit for an unzipped workbook, which is many times slower to read than text."""
_Cells = dict[int, list[str]]
"""The rows that are not empty, by number."""

_FORMULA_OR_MERGE = re.compile(rb"<(?:\w+:)?(?:f|mergeCell)[ >/]")
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def read_workbook(path: Path, needs: Sequence[str]) -> Sheet:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which do not change values.
            sheets = _visible_sheets(path)
    except (InputError, PermissionError, ImportError):
        raise
    except Exception:  # A damaged file fails anywhere in zipfile, the XML parser or openpyxl.
        raise InputError(f"{path} is damaged or is no workbook; save it again as .xlsx or CSV.") from None
    if not sheets:
        raise InputError(f"{path} has no visible sheet with anything on it; add a header and rows.")
    found = {title: find_header(sheet.top, needs)[1] for title, sheet in sheets.items()}
    fitting = [title for title, count in found.items() if count == len(set(map(name_key, needs)))]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the table could be on sheet {fitting[0]!r} or {fitting[1]!r}; "
            "hide the other sheets, or save the right one as CSV."
        )
    chosen = max(sheets, key=found.__getitem__)
    if len(sheets) > 1:
        sheets[chosen].notes.append(f"{path}: read sheet {chosen!r}; no other has the columns needed.")
    return sheets[chosen]


def _visible_sheets(path: Path) -> dict[str, Sheet]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{path} is an .ods file or another archive; save the table as .xlsx or CSV.")
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // 2**20
            raise InputError(f"{path} unpacks to over {limit} MiB, the limit; save the sheet as CSV.")
        by_script = bool(_NEVER_CALCULATED.search(archive.read("xl/workbook.xml")))
    sheets = {}
    with (
        path.open("rb") as file,  # Given a path, openpyxl would go by its suffix.
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        for page in book.worksheets:
            if page.sheet_state != "visible":
                continue
            source = f"{path}, sheet {page.title!r}" if len(book.worksheets) > 1 else str(path)
            cells = _values(source, page)
            _fill_formulas_and_merges(source, page, cells, by_script)
            if rows := sorted(cells.items()):
                sheets[page.title] = Sheet(source, rows[:HEADER_ROWS], iter(rows[HEADER_ROWS:]), unit="row")
    return sheets


def _values(source: str, page: Any) -> _Cells:
    page.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    cells, count = {}, 0
    for number, values in enumerate(page.iter_rows(values_only=True), start=1):
        count += len(values)
        row = ["" if value is None else _text(value) for value in values]
        while row and not row[-1]:
            row.pop()
        check_size(source, number, len(row), count)
        if filled(row):
            cells[number] = row
    return cells


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel's own precision, at which 1.0 is 1 and 0.1 + 0.2 is 0.3.
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).replace("_x000D_", "")


def _fill_formulas_and_merges(source: str, page: Any, cells: _Cells, by_script: bool) -> None:
    """Marks formulas that have no result and fills merged cells. openpyxl shows both as empty."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    with page._get_source() as stream:  # Its public way to merged ranges builds an object for each cell.
        if not _FORMULA_OR_MERGE.search(stream.read()):
            return
        stream.seek(0)
        merged = 0
        for _, element in ElementTree.iterparse(stream):
            tag = element.tag.rpartition("}")[2]
            if tag == "c" and _lacks_result(element, by_script):
                row, column = coordinate_to_tuple(element.attrib["r"])
                check_size(source, row, column, 0)
                _put(cells, row, column, column, UNCALCULATED)
            elif tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.attrib["ref"])
                text = "".join(cells.get(top, [])[left - 1 : left])
                if top == bottom and len(filled(cells.get(top, []))) == 1:
                    continue  # A title stays a lone cell.
                merged += (bottom - top + 1) * right
                check_size(source, bottom, right, merged)
                for row in range(top, bottom + 1):
                    if text and row in cells:
                        _put(cells, row, left, right, text)
            elif tag == "row":
                element.clear()


def _lacks_result(cell: ElementTree.Element, by_script: bool) -> bool:
    if cell.find("{*}f") is None:
        return False
    result = cell.findtext("{*}v")
    if not result:
        return cell.get("t") not in ("str", "inlineStr")
    return by_script and result == "0"  # XlsxWriter stores 0 for every formula.


def _put(cells: _Cells, number: int, left: int, right: int, text: str) -> None:
    row = cells.setdefault(number, [])
    row.extend([""] * (right - len(row)))
    row[left - 1 : right] = [text] * (right - left + 1)
