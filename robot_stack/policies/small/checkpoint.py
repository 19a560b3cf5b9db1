"""Saves and loads the small policy's checkpoint: safetensors weights and a manifest, never a pickle."""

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
    """Gives the contents of the weights file, and its digest, which is the checkpoint's id."""
    tensors = {name: value.contiguous() for name, value in network.state_dict().items()}
    weights = safetensors.torch.save(tensors)
    return weights, hashlib.sha256(weights).hexdigest()


def save_checkpoint(folder: Path, drafts: Path, weights: bytes, manifest: Manifest) -> None:
    """Writes the checkpoint under `drafts` and then renames it, so `folder` appears whole or not at all."""
    draft = drafts / uuid.uuid4().hex
    try:
        files.write_atomically(draft / WEIGHTS_FILE, weights)
        files.write_atomically(draft / MANIFEST_FILE, manifest.to_json())
        files.commit(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def load_checkpoint(folder: Path, features_dir: Path | None = None) -> SmallPolicy:
    """Loads a small policy. Its frozen encoder, if it has one, caches features in `features_dir`."""
    manifest = read_checkpoint_manifest(folder)
    path = folder / WEIGHTS_FILE
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != manifest.id:
        raise InputError(f"{path} is missing or is not the file that its manifest names; copy it again.")
    config = TrainConfig.of_checkpoint(folder)
    network = Network(config, len(manifest.joints), len(manifest.images))
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError):
        raise InputError(f"{path} does not fit its manifest's train config; copy it again.") from None
    uses_encoder = config.encoder and not config.blind
    return SmallPolicy(network, manifest, _frozen_encoder(config, features_dir) if uses_encoder else None)


def _frozen_encoder(config: TrainConfig, features_dir: Path | None) -> Callable[[Image], Vectors]:
    """Gives a function from an image to the frozen encoder's patch features."""
    extras.require("features")
    encoder = Encoder.find(config.encoder or "", "the manifest's `encoder`")
    if encoder.revision != config.revision:
        raise InputError(
            f"This policy was trained on revision {config.revision} of {encoder.name}, which is now at "
            f"{encoder.revision}; train it again."
        )
    cache = Vectoriser(features_dir, ignore).cache(encoder, "patches") if features_dir else None
    known = dict(cache.read()) if cache else {}

    def features_of(image: Image) -> Vectors:
        if (key := image_key(image)) in known:
            return known[key]
        vectors = encode((encoder, "patches", [image]))
        if cache:
            cache.add([key], vectors)
        return np.asarray(vectors[0])

    return features_of
