"""Finds pretrained encoders by hub name or folder. Torch is imported only when one is run."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robot_stack.core.errors import InputError
from robot_stack.core.files import hash_files
from robot_stack.core.types import Image

if TYPE_CHECKING:
    from robot_stack.vision.networks import ImageNetwork, ResNetImages, ResNetTexts, TextNetwork

Vectors: TypeAlias = NDArray[np.float32]
"""(n, ..., width), each of unit length."""

IMAGE_ENCODERS = ("facebook/dinov2-small", "google/siglip-base-patch16-224")
TEXT_ENCODER = "google/siglip-base-patch16-224"
CLIP_RESNET = "timm/resnet50_clip.openai"
OPEN_CLIP_CONFIG = "open_clip_config.json"
OPEN_CLIP_WEIGHTS = "open_clip_model.safetensors"

_WEIGHTS = "model*.safetensors"
_FILES: tuple[str, ...] = (_WEIGHTS, "*.json", "*.model", "*.txt")
"""The files that are downloaded: weights, settings and vocabularies, but neither code nor pickles."""


@dataclass(frozen=True)
class Encoder:
    name: str
    folder: Path
    revision: str
    """The hub's commit, or a digest of the folder's files."""

    @classmethod
    def find(cls, name: str, flag: str) -> "Encoder":
        if not name.strip():
            raise InputError(f"{flag} is empty; give a model's name or folder.")
        folder, files = find_model(name, flag, _FILES), _FILES
        if _is_clip_resnet(folder):
            files = (*_FILES, OPEN_CLIP_WEIGHTS)
            folder = find_model(name, flag, files)
        elif not (folder / "config.json").exists() or not any(folder.glob(_WEIGHTS)):
            raise InputError(
                f"{name} lacks config.json or model.safetensors, and other kinds of weights are not read; "
                f"give {flag} a model that has both."
            )
        if not _expanded(name).is_dir():
            return cls(name, folder, folder.name)
        paths = sorted(path for pattern in files for path in folder.glob(pattern))
        return cls(name, folder, hash_files(paths).hexdigest()[:40])

    def here(self) -> "Encoder":
        """The same encoder on this machine, which may be a worker that keeps its downloads elsewhere."""
        found = self if self.folder.is_dir() else Encoder.find(self.name, "the command")
        if found.revision != self.revision:
            raise InputError(
                f"A node has another revision of {self.name}; give a folder that all nodes share."
            )
        return found

    def for_images(self) -> Callable[[Sequence[Image]], Vectors]:
        return self._networks()[0](self.name, self.folder).encode

    def for_patches(self) -> Callable[[Sequence[Image]], Vectors]:
        return self._networks()[0](self.name, self.folder).encode_patches

    def for_texts(self) -> Callable[[Sequence[str]], Vectors]:
        return self._networks()[1](self.name, self.folder).encode

    def _networks(self) -> "tuple[type[ImageNetwork | ResNetImages], type[TextNetwork | ResNetTexts]]":
        from robot_stack.vision.networks import ImageNetwork, ResNetImages, ResNetTexts, TextNetwork

        return (ResNetImages, ResNetTexts) if _is_clip_resnet(self.folder) else (ImageNetwork, TextNetwork)


def find_model(name: str, flag: str, patterns: Sequence[str]) -> Path:
    """The folder `name` if there is one. Otherwise it downloads the matching files from the model hub."""
    if _expanded(name).is_dir():
        return _expanded(name)
    import huggingface_hub.utils

    huggingface_hub.utils.disable_progress_bars()  # They would draw over ours.
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # The hub's client has many kinds, and they differ between its releases.
        raise InputError(
            f"The model {name!r:.120} is no folder, and the model hub does not give it "
            f"({type(error).__name__}); check the name and your connection, or give {flag} another "
            "name or a model's folder."
        ) from None


def _is_clip_resnet(folder: Path) -> bool:
    """Of the models that open_clip saves, only the ResNets list their layers by stage."""
    path = folder / OPEN_CLIP_CONFIG
    return path.is_file() and re.search(rb'"layers"\s*:\s*\[', path.read_bytes()) is not None


def _expanded(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
