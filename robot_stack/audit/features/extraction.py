"""Turns first frames and instructions into vectors, encoding only what the cache lacks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from robot_stack.audit.features.cache import Cache, digest
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image
from robot_stack.data.catalogue import Entry
from robot_stack.data.episode import Episode, checked_rows, reading
from robot_stack.vision.encoders import Encoder, Vectors

_Item = TypeVar("_Item")

_BATCH = 16
_RECIPE = 1
"""Raise it when the same model would give other vectors, which retires the caches."""


def first_frame(entry: Entry) -> Image:
    (image,) = Episode.open(entry.path).images(entry.camera, [0])
    return image


def side_by_side(parts: Sequence[Vectors]) -> Vectors:
    """Each encoder has the same weight, whatever its width."""
    joined = np.hstack(parts)
    joined /= math.sqrt(len(parts))
    return joined


@dataclass(frozen=True)
class Extractor:
    folder: Path
    listener: Listener

    def frames(self, entries: Sequence[Entry], encoders: Sequence[Encoder]) -> Vectors:
        keys = []
        for entry in entries:
            self.listener(Progress(0, 0, f"reading {entry.name}"))
            with reading(entry.path) as file:
                (jpeg,) = checked_rows(file[f"cameras/{entry.camera}"], "jpeg", [0])
            keys.append(digest(jpeg))
        by_key = dict(zip(keys, entries, strict=True))

        def encoded_by(encoder: Encoder) -> Vectors:
            cache = self.cache(encoder, "frames")
            return self.vectors(keys, lambda key: first_frame(by_key[key]), encoder.for_images, cache)

        return side_by_side([encoded_by(encoder) for encoder in encoders])

    def instructions(self, texts: Sequence[str], encoder: Encoder) -> Vectors:
        keys = [digest(text.encode()) for text in texts]
        by_key: Mapping[str, str] = dict(zip(keys, texts, strict=True))
        return self.vectors(keys, by_key.__getitem__, encoder.for_texts, self.cache(encoder, "instructions"))

    def cache(self, encoder: Encoder, kind: str) -> Cache:
        return Cache(self.folder / f"{kind}-v{_RECIPE}-{encoder.revision}")

    def vectors(
        self,
        keys: Sequence[str],
        item: Callable[[str], _Item],
        load: Callable[[], Callable[[Sequence[_Item]], Vectors]],
        cache: Cache,
    ) -> Vectors:
        wanted = dict.fromkeys(keys)
        known = {key: vector for key, vector in cache.read() if key in wanted}
        if missing := [key for key in wanted if key not in known]:
            self.listener(Progress(0, len(missing), "loading an encoder"))
            encode = load()
            for start in range(0, len(missing), _BATCH):
                batch = missing[start : start + _BATCH]
                vectors = encode([item(key) for key in batch])
                cache.add(batch, vectors)
                known.update(zip(batch, vectors, strict=True))
                self.listener(Progress(start + len(batch), len(missing), "encoding"))
        return np.stack([known[key] for key in keys])
