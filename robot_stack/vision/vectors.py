"""Encodes images and texts as feature vectors, and caches them on disk. Any cache file may be deleted."""

import functools
import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from robot_stack.core.files import write_atomically
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.vision.encoders import Encoder, Vectors

Kind = Literal["frames", "patches", "instructions"]

_BATCH = 16
_CACHE_VERSION = 1
"""Raise it when a code change gives other vectors for the same model, so that old caches are ignored."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class VectorCache:
    """One encoder's vectors, keyed by the input's digest.

    Each batch is one file, named by its own digest, so corruption is detected and runs cannot clash.
    """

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


def image_key(image: Image) -> str:
    return digest(repr(image.shape).encode() + image.tobytes())


@dataclass(frozen=True)
class Vectoriser:
    folder: Path
    listener: Listener
    workers: Workers = IN_PROCESS

    def texts(self, texts: Sequence[str], encoder: Encoder) -> Vectors:
        keys = [digest(text.encode()) for text in texts]
        return self.vectors(keys, dict(zip(keys, texts, strict=True)).__getitem__, encoder, "instructions")

    def patches(self, images: Sequence[Image], encoder: Encoder) -> Vectors:
        keys = list(map(image_key, images))
        return self.vectors(keys, dict(zip(keys, images, strict=True)).__getitem__, encoder, "patches")

    def cache(self, encoder: Encoder, kind: str) -> VectorCache:
        return VectorCache(self.folder / f"{kind}-v{_CACHE_VERSION}-{encoder.revision}")

    def vectors(
        self, keys: Sequence[str], item: Callable[[str], Any], encoder: Encoder, kind: Kind
    ) -> Vectors:
        """One vector for each key. `item` loads the input of a key, and is called only on a cache miss."""
        wanted, cache = dict.fromkeys(keys), self.cache(encoder, kind)
        known = {key: vector for key, vector in cache.read() if key in wanted}
        if missing := [key for key in wanted if key not in known]:
            self.listener(Progress(0, len(missing), "loading an encoder"))
            batches = [missing[start : start + _BATCH] for start in range(0, len(missing), _BATCH)]
            jobs = ((encoder, kind, [item(key) for key in batch]) for batch in batches)
            for batch, vectors in zip(batches, self.workers.map(encode, jobs), strict=True):
                cache.add(batch, vectors)
                known.update(zip(batch, vectors, strict=True))
                self.listener(Progress(len(missing) - len(wanted) + len(known), len(missing), "encoding"))
        return np.stack([known[key] for key in keys])


def encode(job: tuple[Encoder, Kind, Sequence[Any]]) -> Vectors:
    from robot_stack.vision.networks import one_thread

    encoder, kind, items = job
    with one_thread():
        return _network(encoder, kind)(items)


@functools.lru_cache(maxsize=1)
def _network(encoder: Encoder, kind: Kind) -> Callable[[Sequence[Any]], Vectors]:
    found = encoder.here()
    if kind == "instructions":
        return found.for_texts()
    return found.for_patches() if kind == "patches" else found.for_images()
