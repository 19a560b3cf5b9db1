"""A disk cache of one encoder's vectors, keyed by the input's digest. Any file may safely be deleted."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robot_stack.core.files import write_atomically
from robot_stack.vision.encoders import Vectors


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class VectorCache:
    """Each batch is one file, named by its own digest, so corruption is detected and runs cannot clash."""

    folder: Path

    def read(self) -> Iterator[tuple[str, Vectors]]:
        for path in sorted(self.folder.glob("*.npz")):
            if content := _intact(path):
                with np.load(io.BytesIO(content)) as batch:
                    yield from zip(batch["keys"].tolist(), batch["vectors"], strict=True)

    def add(self, keys: Sequence[str], vectors: Vectors) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, keys=keys, vectors=vectors)
        content = buffer.getvalue()
        with suppress(OSError):  # A study on a full or read-only disk is still audited.
            write_atomically(self.folder / f"{digest(content)}.npz", content)


def _intact(path: Path) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes()
        if digest(content) == path.stem:
            return content
        path.unlink()
    return None
