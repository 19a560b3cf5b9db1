"""A π0 checkpoint, ours or openpi's, as a policy."""

import hashlib
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from robot_stack.core.errors import InputError
from robot_stack.core.images import fit_square_as_openpi
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.pi0_transforms import STATS_FILE, NormStats, Pi0Transforms
from robot_stack.datasets.steps import MAIN_IMAGE, Observation
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.prompt import TOKENIZER_FILE, Prompter
from robot_stack.policies.pi0.sampling import sample

_SMALL_PARAMETERS = 10**7
"""Below this, more threads only get in each other's way, and in that of the nodes."""


class Pi0Policy:
    offers_rtc = True

    def __init__(self, network: Any, boundary: Pi0Transforms, prompter: Prompter, manifest: Manifest) -> None:
        networks.check_vocabulary(network, prompter.vocabulary)
        self._network = network.eval().requires_grad_(False)
        self._boundary, self._prompter, self.manifest = boundary, prompter, manifest
        self._is_small = network.num_parameters() < _SMALL_PARAMETERS

    def reset(self) -> None:
        """Does nothing, because this policy keeps no state between calls."""

    def infer(self, observation: Observation) -> Joints:
        """The noise is seeded by the observation, which thus always gets the same answer."""
        if self._is_small:
            torch.set_num_threads(1)
        network, boundary, state = self._network, self._boundary, observation.state
        image = fit_square_as_openpi(observation.images[MAIN_IMAGE], self.manifest.image_size)
        prompt = self._prompter.tokens(observation.instruction)
        inputs = networks.inputs_for(network, image[None], boundary.state_in(state)[None], [prompt])
        generator = torch.Generator().manual_seed(
            zlib.crc32(image.tobytes() + state.astype(np.float32).tobytes())
        )
        noise = torch.randn(network.config.chunk_size, network.config.max_action_dim, generator=generator)
        tail = None
        if observation.tail is not None:
            tail = networks.padded(boundary.actions_in(observation.tail[: len(noise)], state), 7)
        chunk = sample(network, inputs, noise.to(network.device), tail, observation.delay_steps)
        return boundary.actions_out(chunk[:, :7].double().cpu().numpy(), state)


def checkpoint_id(folder: Path, boundary: Pi0Transforms, prompter: Prompter, rate_hz: float) -> str:
    """Changes with the weights, and with whatever else decides the actions."""
    digest = hashlib.sha256()
    with (folder / networks.WEIGHTS_FILE).open("rb") as file:
        while block := file.read(2**24):
            digest.update(block)
    config = folder / networks.CONFIG_FILE
    digest.update(config.read_bytes() if config.is_file() else b"")
    digest.update(boundary.stats.to_json() + prompter.model + f"{boundary.stroke_m} {rate_hz:g}".encode())
    return digest.hexdigest()


def load_pi0(folder: Path, manifest: Manifest, tokenizer: Path | None, *, is_ours: bool) -> Pi0Policy:
    stroke_m, horizon = manifest.recipe.get("stroke_m"), manifest.recipe.get("horizon")
    if not (
        isinstance(stroke_m, float)
        and 0 < stroke_m <= 0.2
        and isinstance(horizon, int)
        and 0 < horizon <= 1000
    ):
        raise InputError(
            "The manifest's recipe has no valid stroke_m and horizon; give the one that `export` wrote."
        )
    stats, prompter = NormStats.read(_find_stats(folder)), Prompter.read(tokenizer or folder / TOKENIZER_FILE)
    device, dtype = networks.best_device()
    with networks.explaining_memory("over 8 GB"):
        network = networks.load_network(folder, horizon, dtype).to(device)
    boundary = Pi0Transforms(stats, stroke_m)
    found = checkpoint_id(folder, boundary, prompter, manifest.rate_hz)
    if is_ours and found != manifest.id:
        raise InputError(f"The weights or the settings in {folder} are not its manifest's; copy it again.")
    changes = {"id": found, "image_size": networks.image_size_of(network), "resize": "openpi"}
    return Pi0Policy(network, boundary, prompter, manifest.model_copy(update=changes))


def check_same_export(folder: Path, manifest_file: Path) -> None:
    """Another export's manifest would mislabel the cells. Only means count, as a `std` may be edited."""
    exported = manifest_file.with_name(STATS_FILE)
    if exported.exists():
        ours, theirs = (NormStats.read(path).state.mean[:7] for path in (_find_stats(folder), exported))
        if not np.allclose(ours, theirs, atol=1e-5):
            raise InputError(f"{folder} was not trained on the export of {manifest_file}; give its own.")


def _find_stats(folder: Path) -> Path:
    found = [*folder.glob(STATS_FILE), *sorted(folder.glob(f"assets/**/{STATS_FILE}"))]
    if not found:
        raise InputError(f"{folder} has no {STATS_FILE}; copy in the one that it was trained with.")
    if len({path.read_bytes() for path in found}) > 1:
        raise InputError(f"{found[0]} and {found[-1]} differ; keep only the one that it was trained with.")
    return found[0]
