"""Loads the small policy's checkpoint."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch

from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.core.progress import ignore
from robot_stack.core.types import Image
from robot_stack.datasets.manifest import read_checkpoint_manifest
from robot_stack.policies.checkpoint_files import WEIGHTS_FILE, read_weights
from robot_stack.policies.small.network import Network, SmallPolicy
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.vision.encoders import Encoder, Vectors
from robot_stack.vision.vectors import Vectoriser, encode, image_key


def load_checkpoint(folder: Path, features_dir: Path | None = None) -> SmallPolicy:
    """Loads a small policy. Its frozen encoder, if it has one, caches features in `features_dir`."""
    manifest = read_checkpoint_manifest(folder)
    path, weights = folder / WEIGHTS_FILE, read_weights(folder, manifest)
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
