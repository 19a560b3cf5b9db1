"""Loads a checkpoint of any kind, and warms it up."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest, read_checkpoint_manifest, read_manifest
from robot_stack.datasets.observations import blank_observation
from robot_stack.policies.kinds import KINDS, find_kind
from robot_stack.policies.protocol import Policy, offers_rtc


def load_policy(folder: Path, manifest_file: Path | None = None, tokenizer: Path | None = None) -> Policy:
    """`manifest_file` and `tokenizer` are for a checkpoint from another trainer, such as openpi."""
    if (folder / MANIFEST_FILE).exists() and (manifest_file or tokenizer):
        raise InputError(f"{folder} has a manifest of its own; leave out --manifest and --tokenizer.")
    manifest = _manifest_of(folder, manifest_file)
    kind = find_kind(manifest.kind, manifest_file or folder / MANIFEST_FILE)
    extras.require(*kind.extras)
    policy = kind.load(folder, manifest, manifest_file, tokenizer)
    _warm_up(policy, folder)
    return policy


def _manifest_of(folder: Path, manifest_file: Path | None) -> Manifest:
    own = folder / MANIFEST_FILE
    for name in KINDS:
        if manifest := find_kind(name, folder).recognise(folder, own if own.exists() else manifest_file):
            return manifest
    return read_manifest(manifest_file) if manifest_file else read_checkpoint_manifest(folder)


def _warm_up(policy: Policy, folder: Path) -> None:
    """Makes a first call with and without a tail, because those are slow and would leave the arm waiting."""
    observation = blank_observation(policy.manifest, np.zeros(len(policy.manifest.joints)), "warm up")
    actions = policy.infer(observation)
    if not np.isfinite(actions).all():
        raise InputError(f"{folder} gives actions that are not finite; check its weights and statistics.")
    if offers_rtc(policy):
        policy.infer(replace(observation, tail=actions, delay_steps=1))
    policy.reset()
