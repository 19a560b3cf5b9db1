"""Loads a π0 or π0.5 checkpoint, from `train` or from openpi, and runs it as a policy."""

import zlib
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from robot_stack.core.errors import InputError
from robot_stack.core.images import fit_square_as_openpi
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import Observation
from robot_stack.datasets.pi0_transforms import STATS_FILE, NormStats, Pi0Transforms, pi0_image_keys
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.digest import TOKENIZER_FILE, checkpoint_id
from robot_stack.policies.pi0.prompt import PromptTokenizer
from robot_stack.policies.pi0.sampling import sample

_SMALL_PARAMETERS = 10**7
"""A smaller model runs on one thread, because more would only compete with each other and with the nodes."""


class Pi0Policy:
    offers_rtc = True

    def __init__(
        self, network: Any, transforms: Pi0Transforms, tokenizer: PromptTokenizer, manifest: Manifest
    ) -> None:
        networks.check_vocabulary(network, tokenizer.vocabulary)
        self._network = network.eval().requires_grad_(False)
        self._transforms, self._tokenizer, self.manifest = transforms, tokenizer, manifest
        self._slots = list(pi0_image_keys(manifest.image_slots))
        self._is_small = network.num_parameters() < _SMALL_PARAMETERS

    def reset(self) -> None:
        """Does nothing, because this policy keeps no state between calls."""

    def infer(self, observation: Observation) -> Joints:
        """The noise is seeded from the observation, so the same observation always gives the same chunk."""
        if self._is_small:
            torch.set_num_threads(1)
        network, transforms, state = self._network, self._transforms, observation.state
        size = networks.image_size_of(network)
        images = np.stack([fit_square_as_openpi(observation.images[slot], size) for slot in self._slots])
        normalised = transforms.state_in(state)
        prompt = self._tokenizer.tokens(observation.instruction, normalised)
        inputs = networks.inputs_for(network, images[None], normalised[None], [prompt])
        seed = zlib.crc32(images.tobytes() + state.astype(np.float32).tobytes())
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(network.config.chunk_size, network.config.max_action_dim, generator=generator)
        tail = None
        if observation.tail is not None:
            tail = torch.tensor(transforms.actions_in(observation.tail[: len(noise)], state)).float()
        chunk = sample(network, inputs, noise.to(network.device), tail, observation.delay_steps)
        return transforms.actions_out(chunk[:, : len(state)].double().cpu().numpy(), state)


def load_pi0(
    folder: Path, manifest: Manifest, manifest_file: Path | None, tokenizer_file: Path | None
) -> Pi0Policy:
    """`manifest_file` is given for a checkpoint of openpi's, and is the manifest of its training export.

    One export serves both variants, so it is the weights that say which this is.
    """
    stroke_m, horizon = manifest.recipe.get("stroke_m"), manifest.recipe.get("horizon")
    has_stroke = isinstance(stroke_m, float) and 0 < stroke_m <= 0.2
    if not (has_stroke and isinstance(horizon, int) and 0 < horizon <= 1000):
        raise InputError("The manifest's `recipe` lacks a valid stroke_m or horizon; give the export's.")
    pi0_image_keys(manifest.image_slots)  # It fails before the weights are read.
    variant, stats_file = networks.variant_in(folder), _find_stats(folder)
    stats = NormStats.read(stats_file, manifest.joints)
    if variant.quantiles and not stats.has_quantiles:
        raise InputError(
            f"{stats_file} lacks q01 or q99, which {variant.title} needs; use this policy's own."
        )
    if manifest_file:
        _check_same_export(folder, stats, manifest_file)
    tokenizer = PromptTokenizer.read(tokenizer_file or folder / TOKENIZER_FILE, variant)
    device, dtype = networks.best_device()
    with networks.explaining_memory(
        f"a full-sized {variant.title} needs over 8 GB, so free it or use a larger one"
    ):
        network = networks.load_network(folder, variant, horizon, dtype).to(device)
    transforms = Pi0Transforms(stats, cast(float, stroke_m), variant.quantiles)
    digest = checkpoint_id(folder, stats, stroke_m, tokenizer.model, manifest.rate_hz, manifest.image_slots)
    if not manifest_file and digest != manifest.id:
        raise InputError(f"The weights or the settings in {folder} are not its manifest's; copy it again.")
    size = networks.image_size_of(network)
    changes = {"id": digest, "kind": variant.kind, "image_size": size, "resize": "openpi"}
    return Pi0Policy(network, transforms, tokenizer, manifest.model_copy(update=changes))


def _check_same_export(folder: Path, stats: NormStats, manifest_file: Path) -> None:
    """Another export's manifest would mislabel the cells. It compares means only, as people edit `std`."""
    if (path := manifest_file.with_name(STATS_FILE)).exists():
        exported, width = NormStats.read(path, stats.joints), len(stats.joints)
        if not np.allclose(stats.state.mean[:width], exported.state.mean[:width], atol=1e-5):
            raise InputError(f"{folder} was not trained on the export of {manifest_file}; give its own.")


def _find_stats(folder: Path) -> Path:
    found = [*folder.glob(STATS_FILE), *sorted(folder.glob(f"assets/**/{STATS_FILE}"))]
    if not found:
        raise InputError(f"{folder} has no {STATS_FILE}; copy in the one that it was trained with.")
    if len({path.read_bytes() for path in found}) > 1:
        raise InputError(f"{found[0]} and {found[-1]} differ; keep only the one that it was trained with.")
    return found[0]
