"""Reads the cells of an Excel workbook."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from robot_stack.datasets.tables.sheet import UNCALCULATED, Page

_FORMULA_OR_MERGE = re.compile(rb"<(?:\w+:)?(?:f|mergeCell)[ >/]")
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def visible_pages(path: Path, archive: zipfile.ZipFile) -> Iterator[Page]:
    import openpyxl

    by_script = bool(_NEVER_CALCULATED.search(archive.read("xl/workbook.xml")))
    with (
        path.open("rb") as file,  # Given a path, openpyxl would go by its suffix.
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
            page = Page(path, sheet.title, is_alone=len(book.worksheets) == 1)
            sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
            for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
                page.add_row(number, values)
            _fill_formulas_and_merges(page, sheet, by_script)
            yield page


def _fill_formulas_and_merges(page: Page, sheet: Any, by_script: bool) -> None:
    """Marks formulas that have no result and fills merged cells. openpyxl shows both as empty."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    with sheet._get_source() as stream:  # Its public way to merged ranges builds an object for each cell.
        if not _FORMULA_OR_MERGE.search(stream.read()):
            return
        stream.seek(0)
        for _, element in ElementTree.iterparse(stream):
            tag = element.tag.rpartition("}")[2]
            if tag == "c" and _lacks_result(element, by_script):
                row, column = coordinate_to_tuple(element.attrib["r"])
                page.put(row, column, column, UNCALCULATED)
            elif tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.attrib["ref"])
                page.merge(top, bottom, left, right)
            elif tag == "row":
                element.clear()


def _lacks_result(cell: ElementTree.Element, by_script: bool) -> bool:
    if cell.find("{*}f") is None:
        return False
    result = cell.findtext("{*}v")
    if not result:
        return cell.get("t") not in ("str", "inlineStr")
    return by_script and result == "0"  # XlsxWriter stores 0 for every formula.
