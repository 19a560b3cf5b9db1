"""Reads the cells of an OpenDocument spreadsheet, as LibreOffice saves it."""

import datetime
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from robot_stack.datasets.tables.sheet import MAX_COLUMNS, UNCALCULATED, Page

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_MOST_SPACES = 1000


def visible_pages(path: Path, archive: zipfile.ZipFile) -> Iterator[Page]:
    content = ElementTree.fromstring(archive.read("content.xml"))
    hidden = {
        style.get(f"{_STYLE}name")
        for style in content.iter(f"{_STYLE}style")
        if style.find(f"{_STYLE}table-properties[@{_TABLE}display='false']") is not None
    }
    tables = content.findall(f"{_OFFICE}body/{_OFFICE}spreadsheet/{_TABLE}table")
    for table in (each for each in tables if each.get(f"{_TABLE}style-name") not in hidden):
        page = Page(path, table.get(f"{_TABLE}name", ""), is_alone=len(tables) == 1)
        _fill(page, table)
        yield page


def _fill(page: Page, table: Element) -> None:
    """A row or a cell may stand for a million equal ones, as in the empty rest of a sheet."""
    number, merges = 1, []
    for row in table.iter(f"{_TABLE}table-row"):
        values: list[object] = []
        for cell in row:
            down, across = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
            if down * across > 1:
                merges.append((number, number + down - 1, len(values) + 1, len(values) + across))
            value, count = _value(cell), _count(cell, "columns-repeated")
            values += [value] * min(count, max(MAX_COLUMNS + 1 - len(values), int(value != "")))
        repeats = _count(row, "rows-repeated")
        while values and values[-1] == "":
            values.pop()
        if values:
            page.check_room(number + repeats - 1, len(values), repeats * len(values))
            for repeat in range(repeats):
                page.add_row(number + repeat, values)
        number += repeats
    for merge in merges:
        page.merge(*merge)


def _count(element: Element, name: str) -> int:
    return int(element.get(f"{_TABLE}number-{name}", 1))


def _value(cell: Element) -> object:
    kind, text = cell.get(f"{_OFFICE}value-type"), "\n".join(map(_text, cell.findall(f"{_TEXT}p")))
    if f"{_TABLE}formula" in cell.attrib:
        if text.startswith(("#", "Err:")):  # Some programs store the number 0 beside an error.
            return text if text.startswith("#") else "#VALUE!"
        if kind is None and cell.find(f"{_TEXT}p") is None:
            return UNCALCULATED
    if kind in ("float", "percentage", "currency"):
        return float(cell.attrib[f"{_OFFICE}value"])
    if kind == "boolean":
        return cell.attrib[f"{_OFFICE}boolean-value"].lower() == "true"
    if kind == "date":
        return datetime.datetime.fromisoformat(cell.attrib[f"{_OFFICE}date-value"][:19])
    return text or cell.get(f"{_OFFICE}string-value", "")


def _text(element: Element) -> str:
    if element.tag in _SPACES:
        return _SPACES[element.tag] * min(int(element.get(f"{_TEXT}c", 1)), _MOST_SPACES)
    return (element.text or "") + "".join(_text(child) + (child.tail or "") for child in element)
