"""The id of a π0 or π0.5 checkpoint. Computing it needs no torch."""

from collections.abc import Sequence
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.files import hash_files
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.pi0_transforms import STATS_FILE, NormStats, pi0_image_keys
from robot_stack.policies.checkpoint_files import WEIGHTS_FILE

CONFIG_FILE = "config.json"
TOKENIZER_FILE = "tokenizer.model"


def checkpoint_id(
    folder: Path, stats: NormStats, stroke_m: object, tokenizer: bytes, rate_hz: float, slots: Sequence[str]
) -> str:
    """A digest of all that decides the actions: weights, config, statistics, tokenizer, rate and wrists."""
    config = folder / CONFIG_FILE
    digest = hash_files([folder / WEIGHTS_FILE, *([config] if config.is_file() else [])])
    _, *wrists = pi0_image_keys(slots)
    settings = " ".join([f"{stroke_m} {rate_hz:g}", *wrists])
    digest.update(stats.to_json() + tokenizer + settings.encode())
    return digest.hexdigest()


def check_files(folder: Path, manifest: Manifest) -> None:
    """Raises unless a checkpoint from `train` has the files that its manifest names."""
    for name in (
        name for name in (WEIGHTS_FILE, STATS_FILE, TOKENIZER_FILE) if not (folder / name).is_file()
    ):
        raise InputError(f"{folder} has no {name}; copy it again.")
    stats, stroke_m = NormStats.read(folder / STATS_FILE, manifest.joints), manifest.recipe.get("stroke_m")
    tokenizer = (folder / TOKENIZER_FILE).read_bytes()
    if (
        checkpoint_id(folder, stats, stroke_m, tokenizer, manifest.rate_hz, manifest.image_slots)
        != manifest.id
    ):
        raise InputError(f"The weights or the settings in {folder} are not its manifest's; copy it again.")
