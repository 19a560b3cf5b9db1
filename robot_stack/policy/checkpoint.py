"""A checkpoint folder: safetensors weights and a manifest. Nothing is ever unpickled."""

import hashlib
import shutil
import uuid
from pathlib import Path

import safetensors.torch

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.data.manifest import MANIFEST_FILE, Manifest, read_checkpoint_manifest
from robot_stack.policy.recipe import Recipe
from robot_stack.policy.small import Network, SmallPolicy

KIND = "small"
WEIGHTS_FILE = "model.safetensors"


def serialise(network: Network) -> tuple[bytes, str]:
    """The weights as they are stored, and the id that they give a checkpoint."""
    weights = safetensors.torch.save(
        {name: value.contiguous() for name, value in network.state_dict().items()}
    )
    return weights, hashlib.sha256(weights).hexdigest()


def save_checkpoint(folder: Path, drafts: Path, weights: bytes, manifest: Manifest) -> None:
    """The folder appears whole or not at all."""
    draft = drafts / uuid.uuid4().hex
    try:
        files.write_atomically(draft / WEIGHTS_FILE, weights)
        files.write_atomically(draft / MANIFEST_FILE, manifest.model_dump_json(indent=2).encode() + b"\n")
        files.commit(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def load_checkpoint(folder: Path) -> SmallPolicy:
    manifest = read_checkpoint_manifest(folder)
    if manifest.kind != KIND:
        raise InputError(
            f"{folder} holds a policy of kind {manifest.kind!r}; upgrade robot-stack, or use its own server."
        )
    path = folder / WEIGHTS_FILE
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != manifest.id:
        raise InputError(f"{path} is missing or is not the file that its manifest names; copy it again.")
    network = Network(Recipe.of_checkpoint(folder))
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError):
        raise InputError(
            f"{path} does not fit the recipe in its manifest; copy the checkpoint again."
        ) from None
    return SmallPolicy(network, manifest)
