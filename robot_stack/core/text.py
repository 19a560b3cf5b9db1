"""Turns the bytes of a file that a person saved into text."""

from collections.abc import Sequence

from charset_normalizer import CharsetMatch, from_bytes

UNICODE = ("utf_8", "utf_16", "utf_32")


def decode(raw: bytes, encodings: Sequence[str] = UNICODE) -> CharsetMatch | None:
    """The text (`str` of the result) and its encoding, or None if `raw` is valid in none of `encodings`.

    Our files are short and mostly punctuation, so scoring them as prose takes valid UTF-8 for Big5 or
    cp1250. These arguments turn that scoring off, and leave byte-order marks and validity to decide.
    """
    return from_bytes(
        raw, steps=1, chunk_size=1, threshold=1e3, cp_isolation=list(encodings), preemptive_behaviour=False
    ).best()
