"""Encodes each view of a house once, and keeps the features on disk."""

import functools
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from robot_stack.core.files import write_atomically
from robot_stack.core.types import Image
from robot_stack.vision.clip_resnet import ClipResNet
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.networks import load_clip_resnet, one_thread
from robot_stack.vision.vectors import digest, image_key
from robot_stack.workflows.reproductions.objectnav.houses import Paint, house_of

_VERSION = 1
"""Raise it when the houses or their images change, so that old features and results are ignored."""
_BATCH = 2
"""Larger batches are slower on a CPU."""


@dataclass(frozen=True)
class Views:
    """All views of one house in some paints."""

    layout: int
    paints: tuple[Paint, ...]


@dataclass(frozen=True)
class FeatureStore:
    root: Path
    encoder: Encoder

    def path(self, views: Views) -> Path:
        name = f"house-{views.layout}-{digest(repr(views.paints).encode())[:8]}.npz"
        return self._folder / name

    def encode(self, views: Views) -> None:
        """A job for a worker. A view that shows no repainted wall is the same image, and is encoded once."""
        from robot_stack.workflows.reproductions.objectnav.rendering import views as render

        clip, house = _clip(self.encoder), house_of(views.layout)
        rows: dict[str, int] = {}
        index: list[int] = []
        images: list[Image] = []
        for image in render(house, views.paints, clip.image_size):
            key = image_key(image)
            if key not in rows:
                rows[key] = len(images)
                images.append(image)
            index.append(rows[key])
        with one_thread():
            vectors = torch.cat(
                [clip.images(images[at : at + _BATCH]) for at in range(0, len(images), _BATCH)]
            )
        _save(
            self.path(views),
            vectors=vectors.half().cpu().numpy(),
            index=np.reshape(index, (len(views.paints), -1)),
        )

    def read(self, views: Views) -> Tensor:
        """(paints, poses, width)"""
        with np.load(self.path(views)) as stored:
            return torch.from_numpy(stored["vectors"][stored["index"]]).float()

    def texts(self, texts: Sequence[str]) -> Tensor:
        """The embeddings of "a photo of a ..." for each text, which is CLIP's usual prompt."""
        path = self._folder / f"texts-{digest(repr(tuple(texts)).encode())[:8]}.npz"
        if not path.exists():
            with one_thread():
                vectors = _clip(self.encoder).texts([f"a photo of a {text}" for text in texts])
            _save(path, vectors=vectors.cpu().numpy())
        with np.load(path) as stored:
            return torch.from_numpy(stored["vectors"])

    @property
    def version(self) -> str:
        """It changes whenever the features would."""
        return f"v{_VERSION}-{self.encoder.revision[:12]}"

    @property
    def _folder(self) -> Path:
        return self.root / f"features-{self.version}"


@functools.lru_cache(maxsize=1)
def _clip(encoder: Encoder) -> ClipResNet:
    return load_clip_resnet(encoder.name, encoder.here().folder)


def _save(path: Path, **arrays: np.ndarray) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    write_atomically(path, content.getvalue())
