"""Turns the bytes of a file that a person saved into text."""

import re
from collections.abc import Sequence

import chardet

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


def decode(raw: bytes, encodings: Sequence[str] = UNICODE) -> tuple[str, str] | None:
    """The text and its encoding, or None if it is none of `encodings`, whose first is the default.

    chardet gets each cell once, and none that is plain ASCII. It expects prose, and repetition misleads it.
    """
    cells = dict.fromkeys(cell for cell in re.split(rb"[,;\t\r\n]", raw) if not cell.isascii())
    found = chardet.detect(
        b"\n".join(cells), include_encodings=encodings, no_match_encoding=encodings[0], compat_names=False
    )
    try:
        return raw.decode(name := found["encoding"] or "utf-8"), name
    except UnicodeError:
        return None
