"""Opens a checkpoint of either kind, ready to answer at once."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.datasets.manifest import MANIFEST_FILE, read_checkpoint_manifest, read_manifest
from robot_stack.datasets.pi0_transforms import KIND as PI0
from robot_stack.datasets.steps import MAIN_IMAGE, Observation
from robot_stack.policies.protocol import Policy, offers_rtc
from robot_stack.robot.kinematics import HOME


def load_policy(folder: Path, manifest_file: Path | None = None, tokenizer: Path | None = None) -> Policy:
    """The two files are for a checkpoint of openpi's, which holds neither."""
    is_ours = (folder / MANIFEST_FILE).exists()
    if is_ours and (manifest_file or tokenizer):
        raise InputError(f"{folder} has a manifest of its own; leave out --manifest and --tokenizer.")
    manifest = read_manifest(manifest_file) if manifest_file else read_checkpoint_manifest(folder)
    policy: Policy
    if manifest.kind == PI0:
        extras.require("pi0")
        from robot_stack.policies.pi0.policy import check_same_export, load_pi0

        if manifest_file:
            check_same_export(folder, manifest_file)
        policy = load_pi0(folder, manifest, tokenizer, is_ours=is_ours)
    elif is_ours:
        extras.require("policy")
        from robot_stack.policies.checkpoint import load_checkpoint

        policy = load_checkpoint(folder)
    else:
        raise InputError(f"{manifest_file} is not of kind {PI0!r}; give the manifest that `export` wrote.")
    _warm_up(policy, folder)
    return policy


def _warm_up(policy: Policy, folder: Path) -> None:
    """The first call of each kind is slow, and would leave the arm waiting."""
    size = policy.manifest.image_size
    observation = Observation({MAIN_IMAGE: np.zeros((size, size, 3), np.uint8)}, HOME, "warm up")
    actions = policy.infer(observation)
    if not np.isfinite(actions).all():
        raise InputError(f"{folder} gives actions that are not finite; check its weights and statistics.")
    if offers_rtc(policy):
        policy.infer(replace(observation, tail=actions, delay_steps=1))
