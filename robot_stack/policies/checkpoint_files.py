"""The folder of a policy that trains from scratch: safetensors weights and a manifest, never a pickle."""

import hashlib
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest

if TYPE_CHECKING:  # `verify` reads the weights without torch.
    from torch import Tensor

WEIGHTS_FILE = "model.safetensors"


def serialise(tensors: Mapping[str, "Tensor"]) -> tuple[bytes, str]:
    """Gives the contents of the weights file, and its digest, which is the checkpoint's id."""
    import safetensors.torch

    weights = safetensors.torch.save({name: value.contiguous() for name, value in tensors.items()})
    return weights, hashlib.sha256(weights).hexdigest()


def save_checkpoint(folder: Path, drafts: Path, weights: bytes, manifest: Manifest) -> None:
    """Writes the checkpoint under `drafts` and then renames it, so `folder` appears whole or not at all."""
    draft = drafts / uuid.uuid4().hex
    try:
        with files.explaining_write_errors(drafts.parent, "and train again"):
            files.write_atomically(draft / WEIGHTS_FILE, weights)
            files.write_atomically(draft / MANIFEST_FILE, manifest.to_json())
            files.commit(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_weights(folder: Path, manifest: Manifest) -> bytes:
    """The contents of the weights file. It raises unless they are those that the manifest names."""
    path = folder / WEIGHTS_FILE
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != manifest.id:
        raise InputError(f"{path} is missing or is not the file that its manifest names; copy it again.")
    return weights
