"""Reads CSV, TSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.text import UNICODE, decode
from robot_stack.datasets.tables.header import Need, find_header
from robot_stack.datasets.tables.sheet import HEADER_ROWS, MAX_CELLS, MAX_ROWS, Row, Sheet, filled

_LEGACY_ENCODINGS = {"cp1252": "Windows-1252", "gb18030": "GBK", "cp932": "Shift-JIS"}
_DELIMITERS = "\t;,|"
"""In order of preference for a tie, as commas within cells are commoner than tabs or semicolons."""
_DECLARED = re.compile(r'"?sep=([^\r\n"])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_SAMPLE_CHARACTERS = 2**18


def read_delimited(path: Path, needs: Sequence[Need]) -> Sheet:
    text, encoding = decode(path.read_bytes(), (*_LEGACY_ENCODINGS, *UNICODE)) or ("", None)
    if encoding is None or "\0" in text:
        raise InputError(f"{path} is not text in a known encoding; save the table as CSV UTF-8 or as .xlsx.")
    notes = []
    if name := _LEGACY_ENCODINGS.get(encoding):
        notes.append(f"{path} was read as {name}; if letters look wrong, save it as CSV UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_ROWS + HEADER_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows, the limit; split it.")
    if declared := _DECLARED.match(text):
        text, delimiter = text[declared.end() :], declared[1]
    else:
        delimiter = max(
            _DELIMITERS, key=lambda each: _delimiter_score(text[:_SAMPLE_CHARACTERS], each, needs)
        )
    if text.count(delimiter) > MAX_CELLS:
        raise InputError(f"{path} has over {MAX_CELLS:,} cells, the limit; remove some columns.")
    rows = _rows(path, _strip_around_quotes(text, delimiter), delimiter)
    top = list(islice((row for row in rows if filled(row[1])), HEADER_ROWS))
    return Sheet(str(path), top, rows, point_is_usual=delimiter != ";", notes=notes)


def _delimiter_score(sample: str, delimiter: str, needs: Sequence[Need]) -> tuple[int, bool, int]:
    """Ranks a delimiter by the needed columns that it finds, then by the rows as wide as the header."""
    reader = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
    try:
        top = list(islice(((reader.line_num, cells) for cells in reader if filled(cells)), HEADER_ROWS))
    except csv.Error:
        return 0, False, 0
    if not top:
        return 0, False, 0
    index, found = find_header(top, needs)
    width = len(top[index][1])
    even = sum(len(cells) == width for _, cells in top[index:])
    # In a table of one column, the first cell with a comma must not pass for a header below a title.
    splits = width > 1 and bool(found or not index or even > max(1, (len(top) - index) / 2))
    return found, splits, even


def _strip_around_quotes(text: str, delimiter: str) -> str:
    """Removes stray spaces around quoted cells, which the csv module would refuse or misread."""
    edge = re.escape(delimiter) + r"\n"
    if delimiter == " " or not (re.search(rf'"[ \xa0]+(?![^{edge}])', text) or '\xa0"' in text):
        return text
    return re.sub(rf'(?<![^{edge}])[ \xa0]*("[^"]*(?:""[^"]*)*")[ \xa0]*(?![^{edge}])', r"\1", text)


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            end = reader.line_num
            if end > line and _spans_whole_rows(cells, delimiter):
                raise InputError(
                    f"{path}, line {line}: a quote joins the lines up to {end}, which look like rows; "
                    "remove the quotes, or put the cell on one line."
                )
            yield line, cells
            line = end + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is over {csv.field_size_limit():,} characters; shorten it, or close its quote"
        else:
            cause = 'a quote does not close at the end of its cell; close it, and write "" for one within'
        raise InputError(f"{path}, line {line}: {cause}.") from None


def _spans_whole_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a multi-line cell is really several rows between two stray quotes, such as ditto marks."""
    lines = delimiter.join(cells).split("\n")
    return len(cells) > 1 and all(line.count(delimiter) == len(cells) - 1 for line in lines)
