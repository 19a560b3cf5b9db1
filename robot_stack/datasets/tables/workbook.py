"""Reads the one sheet of a workbook that holds the table. xlsx.py, xls.py and ods.py read the formats."""

import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.datasets.tables import ods, xls, xlsx
from robot_stack.datasets.tables.header import Need, find_header
from robot_stack.datasets.tables.sheet import HEADER_ROWS, Page, Sheet

MAX_UNPACKED_BYTES = 64 * 2**20
"""The limit for an unzipped workbook, which is many times slower to read than text."""
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_workbook(path: Path, needs: Sequence[Need]) -> Sheet:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which do not change values.
            pages = _visible_pages(path)
    except (InputError, PermissionError, ImportError):
        raise
    except Exception:  # A damaged file fails anywhere in zipfile, the XML parser, openpyxl or xlrd.
        raise InputError(
            f"{path} is damaged, has a password or is no workbook; save it again as plain .xlsx or CSV."
        ) from None
    sheets = {
        page.title: Sheet(page.source, rows[:HEADER_ROWS], iter(rows[HEADER_ROWS:]), unit="row")
        for page in pages
        if (rows := sorted(page.rows.items()))
    }
    if not sheets:
        raise InputError(f"{path} has no visible sheet with anything on it; add a header and rows.")
    found = {title: find_header(sheet.top, needs)[1] for title, sheet in sheets.items()}
    fitting = [title for title, count in found.items() if count == len(needs)]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the table could be on sheet {fitting[0]!r} or {fitting[1]!r}; "
            "hide the other sheets, or save the right one as CSV."
        )
    chosen = max(sheets, key=found.__getitem__)
    if len(sheets) > 1:
        sheets[chosen].notes.append(f"{path}: read sheet {chosen!r}; no other has the columns needed.")
    return sheets[chosen]


def _visible_pages(path: Path) -> list[Page]:
    with path.open("rb") as file:
        is_zipped = file.read(4) == SIGNATURES[0]
    if not is_zipped:
        _check_unpacked(path, path.stat().st_size)
        return list(xls.visible_pages(path))
    with zipfile.ZipFile(path) as archive:
        _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        for member, read in (("xl/workbook.xml", xlsx.visible_pages), ("content.xml", ods.visible_pages)):
            if member in archive.namelist():
                return list(read(path, archive))
    raise InputError(f"{path} is an archive, or has a password; save the table as plain .xlsx or CSV.")


def _check_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES // 2**20
        raise InputError(f"{path} unpacks to over {limit} MiB, the limit; save the sheet as CSV.")
