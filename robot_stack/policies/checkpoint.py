"""A checkpoint folder: safetensors weights and a manifest. Nothing is ever unpickled."""

import hashlib
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch

from robot_stack.core import extras, files
from robot_stack.core.errors import InputError
from robot_stack.core.progress import ignore
from robot_stack.core.types import Image
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest, read_checkpoint_manifest
from robot_stack.policies.small.network import Network, SmallPolicy
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.vision.encoders import Encoder, Vectors
from robot_stack.vision.vectors import Vectoriser, encode, image_key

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


def load_checkpoint(folder: Path, features_dir: Path | None = None) -> SmallPolicy:
    """With `features_dir`, a frozen encoder sees each image once, for every policy that is shown it."""
    manifest = read_checkpoint_manifest(folder)
    if manifest.kind != KIND:
        raise InputError(
            f"{folder} holds a policy of kind {manifest.kind!r}; upgrade robot-stack, or use its own server."
        )
    path = folder / WEIGHTS_FILE
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != manifest.id:
        raise InputError(f"{path} is missing or is not the file that its manifest names; copy it again.")
    network = Network(recipe := TrainConfig.of_checkpoint(folder))
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError):
        raise InputError(
            f"{path} does not fit the recipe in its manifest; copy the checkpoint again."
        ) from None
    return SmallPolicy(
        network, manifest, _look(recipe, features_dir) if recipe.encoder and not recipe.blind else None
    )


def _look(recipe: TrainConfig, features_dir: Path | None) -> Callable[[Image], Vectors]:
    extras.require("features")
    encoder = Encoder.find(recipe.encoder or "", "the manifest's `encoder`")
    if encoder.revision != recipe.revision:
        raise InputError(
            f"This policy was trained on revision {recipe.revision} of {encoder.name}, which is now at "
            f"{encoder.revision}; train it again."
        )
    cache = Vectoriser(features_dir, ignore).cache(encoder, "patches") if features_dir else None
    known = dict(cache.read()) if cache else {}

    def look(image: Image) -> Vectors:
        if (key := image_key(image)) in known:
            return known[key]
        vectors = encode((encoder, "patches", [image]))
        if cache:
            cache.add([key], vectors)
        return np.asarray(vectors[0])

    return look
