"""Decides which spellings are the same name or label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

BREAK = "\0"
"""A separator that no cell contains, so that a whole column can be cleaned as one string."""

_INVISIBLE = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{WORD JOINER}\N{SOFT HYPHEN}\u200e\u200f"
_FINAL_STOP = re.compile(r"[.。](?<![\0.][.。])(?<!^[.。])(?![^\0])")
_WHOLE = re.compile(r"(?<![^\0])(-?\d+)\.0(?![^\0])")


def tidy(text: str) -> str:
    for mark in _INVISIBLE:
        text = text.replace(mark, "")
    return " ".join(unicodedata.normalize("NFC", text).split())


def name_key(name: str) -> str:
    return tidy(name.replace("_", " ")).casefold().replace(" ", "_")


class Spelling:
    """Maps a word to its first known spelling, ignoring case and the choice of space or underscore."""

    def __init__(self, words: Iterable[str]) -> None:
        self._exact = dict.fromkeys(words)
        self._first = {name_key(word): word for word in reversed(self._exact)}

    def __call__(self, word: str) -> str:
        return word if word in self._exact else self._first.setdefault(name_key(word), tidy(word))


def merge_labels(cells: list[str]) -> tuple[list[str], dict[str, str]]:
    """Gives each cell its label's commonest spelling. Also returns what was respelt, and how."""
    if "".join(cells).isdecimal():  # Episode numbers are all distinct, and have one spelling.
        return list(cells), {}
    distinct = dict.fromkeys(cells)
    written = BREAK.join(distinct)
    tidied = tidy(written).replace(f" {BREAK}", BREAK).replace(f"{BREAK} ", BREAK)
    folded = _FINAL_STOP.sub("", unicodedata.normalize("NFKC", tidied).casefold())
    if ".0" in folded:
        folded = _WHOLE.sub(r"\1", folded)
        if folded.replace(BREAK, "").isdecimal():  # pandas writes whole numbers so once a cell is empty.
            tidied = folded
    if tidied == written and (folded == written or len(set(folded.split(BREAK))) == len(distinct)):
        return list(cells), {}
    spellings, keys = tidied.split(BREAK), folded.split(BREAK)
    commonest = _commonest(keys, spellings, Counter(cells).values())
    label = dict(zip(distinct, map(commonest.__getitem__, keys), strict=True))
    merged = {old: commonest[key] for old, key in zip(spellings, keys, strict=True) if old != commonest[key]}
    return list(map(label.__getitem__, cells)), merged


def _commonest(keys: list[str], spellings: list[str], counts: Iterable[int]) -> dict[str, str]:
    rows: dict[str, int] = {}
    for spelling, count in zip(spellings, counts, strict=True):
        rows[spelling] = rows.get(spelling, 0) + count
    commonest: dict[str, str] = {}
    for key, spelling in zip(keys, spellings, strict=True):
        if rows[spelling] > rows[commonest.setdefault(key, spelling)]:
            commonest[key] = spelling
    return commonest
