"""Turns cells into numbers and flags."""

import math
import re
import unicodedata
from collections.abc import Collection

from robot_stack.datasets.tables.spelling import tidy

_YES = (
    "true yes y t on ✓ ✔ ✅ ○ \N{IDEOGRAPHIC NUMBER ZERO} ok success successful succeeded pass passed "
    "ja wahr oui vrai sí si verdadero 是 成功"
)
_NO = (
    "false no n f off ✗ ✘ ❌ \N{MULTIPLICATION SIGN} failure fail failed unsuccessful "
    "nein falsch non faux falso 否 失败 失敗"
)
# An x is a tick to some people and a cross to others, so it is in neither list.
_FLAGS = {word: word in _YES.split() for word in f"{_YES} {_NO}".split()}
_NO_VALUE = {"n/a", "n.a", "na", "nan", "none", "null", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_ONE_OR_ZERO = re.compile(r"([01])([.,]0{1,2})?")

_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"[+-]?(?:\d+|(?=[.,]\d))(?:([.,])\d*)?(?:e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_OTHER = {".": ",", ",": "."}


class CellError(ValueError):
    """Says what is wrong with a cell. The table adds the line and the column."""

    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(problem)
        self.cell = cell


def is_number(cell: str) -> bool:
    return _parse(_bare(cell)) is not None


def is_no_value(cell: str) -> bool:
    """Whether a cell says that there is no value, as `n/a` does."""
    return _word(cell) in _NO_VALUE


def to_flag(cell: str) -> bool:
    word = _word(cell)
    if digit := _ONE_OR_ZERO.fullmatch(word):
        return digit[1] == "1"
    if word not in _FLAGS:
        raise CellError(cell, "is neither yes nor no; write yes, no, 1 or 0.")
    return _FLAGS[word]


def to_numbers(cells: Collection[str], point_is_usual: bool) -> dict[str, float]:
    """Parses a column's distinct cells. The unambiguous ones decide what 1,234 or 1.234 means."""
    numbers: dict[str, float] = {}
    unclear: list[str] = []
    marks: set[str | None] = set()
    for cell in cells:
        text = _bare(cell)
        if _AMBIGUOUS.fullmatch(text):
            unclear.append(cell)
        elif parsed := _parse(text):
            numbers[cell] = parsed[0]
            marks.add(parsed[1])
        else:
            raise CellError(cell, "is not a number; write one with no unit, or leave the cell empty.")
    for cell in unclear:
        text = _bare(cell)
        mark = text[-4]
        if _OTHER[mark] in marks or not (mark in marks or (mark == "." and point_is_usual)):
            whole, fraction = text.replace(mark, ""), text.replace(mark, ".") + "0"
            raise CellError(cell, f"could mean {whole} or {fraction}; write one of those.")
        numbers[cell] = float(text.replace(",", "."))
    return _scale_percentages(numbers)


def _scale_percentages(numbers: dict[str, float]) -> dict[str, float]:
    percentages = [cell for cell in numbers if cell.endswith("%")]
    if not percentages:
        return numbers
    if len(percentages) < len(numbers):
        raise CellError(percentages[0], "is a percentage among plain numbers; write them all one way.")
    return {cell: number / 100 for cell, number in numbers.items()}


def _word(cell: str) -> str:
    return unicodedata.normalize("NFKC", tidy(cell)).casefold().removesuffix(".").rstrip("\ufe0f")


def _bare(cell: str) -> str:
    text = cell if cell.isascii() else tidy(cell).replace("\N{MINUS SIGN}", "-")
    return text.removesuffix("%").strip()


def _parse(text: str) -> tuple[float, str | None] | None:
    """The number, and the decimal mark that its spelling shows to be in use."""
    if plain := _PLAIN.fullmatch(text):
        mark = plain[1]
    elif grouped := _GROUPED.fullmatch(text):
        text, mark = text.replace(grouped[1], ""), grouped[2] or _OTHER.get(grouped[1])
    else:
        return None
    number = float(text.replace(",", "."))
    return (number, mark) if math.isfinite(number) else None
