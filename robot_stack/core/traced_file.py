"""Remembers which bytes of a file a reader has used, so that its result can be checked without the reader."""

import hashlib
import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

Trace = tuple[str, tuple[int, ...]]
"""A digest, and the offset and the length of each part that it covers, one after another."""


class TracedFile(io.FileIO):
    """A file for a reader that uses `readinto`, as h5py does."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._digest = _digest_with_size(self.fileno())
        self._parts: list[int] = []

    def readinto(self, buffer: Any, /) -> int:
        offset, length = self.tell(), super().readinto(buffer) or 0
        self._digest.update(memoryview(buffer)[:length])
        if self._parts and sum(self._parts[-2:]) == offset:
            self._parts[-1] += length
        else:
            self._parts += offset, length
        return length

    @property
    def trace(self) -> Trace:
        return self._digest.hexdigest(), tuple(self._parts)


def matches(path: str, trace: Trace) -> bool:
    """Whether the file has the same size and the same bytes in those parts, so that it reads the same."""
    expected, parts = trace
    with suppress(OSError), io.FileIO(path) as file:
        digest = _digest_with_size(file.fileno())
        for offset, length in zip(parts[::2], parts[1::2], strict=True):
            digest.update(os.pread(file.fileno(), length, offset))
        return digest.hexdigest() == expected
    return False


def _digest_with_size(descriptor: int) -> "hashlib._Hash":
    return hashlib.sha1(b"%d " % os.fstat(descriptor).st_size, usedforsecurity=False)
