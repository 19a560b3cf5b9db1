"""Drafts a manifest from a checkpoint's folder, which LeRobot or openpi wrote."""

from pathlib import Path

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record
from robot_stack.core.types import Floats
from robot_stack.datasets import pi0_transforms
from robot_stack.datasets.conventions import Conventions, GripperScale
from robot_stack.datasets.manifest import MANIFEST_FILE, wire_key
from robot_stack.datasets.pi0_transforms import STATS_FILE, ColumnStats, NormStats
from robot_stack.datasets.study import Study
from robot_stack.policies.drafting.draft import Draft
from robot_stack.policies.drafting.guesses import guess_rate, guess_slots, guess_units, study_slots
from robot_stack.policies.lerobot.checkpoint import KIND, STATE, Checkpoint, find_checkpoint
from robot_stack.policies.lerobot.manifest import find_export, manifest_from_export
from robot_stack.policies.lerobot.training_data import find_dataset
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.kinematics import GRIPPER_OPEN_M

_ORIGIN = "the states' statistics"


class _DatasetFeature(Record):
    shape: tuple[int, ...]


class _DatasetInfo(Record):
    fps: float
    features: dict[str, _DatasetFeature]


def draft_from_folder(study: Study, folder: Path) -> Draft:
    if (folder / MANIFEST_FILE).is_file():
        raise InputError(f"{folder} has a {MANIFEST_FILE} already; serve it as it is, or edit that file.")
    if find_checkpoint(folder):
        return _from_lerobot(study, Checkpoint.open(folder))
    if stats := [*folder.glob(STATS_FILE), *sorted(folder.glob(f"assets/**/{STATS_FILE}"))]:
        return _from_openpi(study, folder, NormStats.read(stats[0]))
    raise InputError(
        f"{folder} is no checkpoint of LeRobot's or openpi's; give OUTPUT/checkpoints/last, the folder of "
        f"one of openpi's steps with its {STATS_FILE}, or a server's address such as ws://127.0.0.1:8000."
    )


def _from_lerobot(study: Study, checkpoint: Checkpoint) -> Draft:
    if export := find_export(checkpoint):
        return Draft(manifest_from_export(checkpoint, export).model_dump(mode="json"), is_served_by_us=True)
    config, sizes = checkpoint.config, checkpoint.cameras
    if not sizes:
        raise InputError(f"{checkpoint.folder} takes no images; train the policy with at least one camera.")
    fields = {"kind": KIND, "history": config.n_obs_steps, "replan_steps": config.replan_steps}
    draft = Draft(fields, is_served_by_us=True)
    if dataset := find_dataset(checkpoint):
        path = dataset / "meta" / "info.json"
        info = parse_record(_DatasetInfo, path.read_bytes(), path)
        draft.fields["rate_hz"] = info.fps
        sizes |= {key: _image_size(each.shape) for key, each in info.features.items() if key in sizes}
    else:
        guess_rate(draft, study, "Only its dataset has the rate (`fps`, often 30), and that was not found")
    cameras = guess_slots(draft, list(sizes), study_slots(study))
    draft.fields["keys"] = {wire_key(slot): camera for slot, camera in cameras.items()}
    draft.fields["image_size"] = {wire_key(slot): sizes[camera] for slot, camera in cameras.items()}
    ends = [
        each for name in ("min", "max", "q01", "q99") if (each := checkpoint.stat(STATE, name)) is not None
    ]
    if not ends:
        raise InputError(
            f"{checkpoint.folder} has no range of {STATE} in its statistics, so its units are not known; "
            "write its manifest as docs/reference/manifest.md describes."
        )
    guess_units(draft, np.array(ends)[:, : checkpoint.action_width], _ORIGIN, zero_is_open=False)
    return draft


def _image_size(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if shape[0] == 3 else shape[:2]


def _from_openpi(study: Study, folder: Path, stats: NormStats) -> Draft:
    """Our server takes PyTorch weights with delta actions. Any other checkpoint is for openpi's server."""
    arm, horizon = PIPER_JOINTS.arm, pi0_transforms.HORIZON
    states, actions = (np.array(each.mean)[arm] for each in (stats.state, stats.actions))
    has_deltas = np.linalg.norm(actions) < np.linalg.norm(actions - states)
    draft = Draft({"image_size": pi0_transforms.IMAGE_SIZE, "resize": "openpi"})
    draft.is_served_by_us = bool(has_deltas) and (folder / "model.safetensors").is_file()
    rate_hz = guess_rate(draft, study, "The checkpoint has no rate")
    draft.fields["replan_steps"] = pi0_transforms.replan_steps(rate_hz, horizon)
    guess_units(draft, _span(stats.state), _ORIGIN, zero_is_open=True)
    slots = list(study_slots(study))[: len(pi0_transforms.IMAGE_KEYS)]
    why = f"The checkpoint does not name its cameras, so these are the study's: {', '.join(slots)}."
    draft.guess("images", list(map(wire_key, slots)), why)
    if not draft.is_served_by_us:
        draft.guesses["keys"] = (
            "Only openpi's server runs this checkpoint, and its config decides the keys; these are the "
            "protocol's. To have them found out, draft from the running server."
        )
        return draft
    why = f"A chunk has openpi's default of {horizon} steps, and joint actions are relative to the state."
    draft.guess("recipe", {"stroke_m": GRIPPER_OPEN_M, "horizon": horizon}, why)
    draft.fields["kind"] = pi0_transforms.KIND
    draft.fields["conventions"] = _before_pi0_transforms(draft.manifest().conventions).model_dump(mode="json")
    draft.guesses["conventions"] += " The file has the values that our π0 transforms turn into those."
    return draft


def _span(stats: ColumnStats) -> Floats:
    spread = 1.5 * np.array(stats.std)
    ends = (stats.q01, stats.q99) if stats.q01 and stats.q99 else (stats.mean - spread, stats.mean + spread)
    return np.array(ends)[:, : len(PIPER_JOINTS)]


def _before_pi0_transforms(model: Conventions) -> Conventions:
    """Those turn a width w into 1 - w / stroke, so they get the widths that yield the model's values."""
    poses = np.outer([0, GRIPPER_OPEN_M], np.ones(len(PIPER_JOINTS)))
    closed, opened = ((1 - model.to_policy(poses)[:, -1]) * GRIPPER_OPEN_M).round(9).tolist()
    scale = None if (closed, opened) == (0, GRIPPER_OPEN_M) else GripperScale(closed=closed, open=opened)
    return Conventions(joint_unit=model.joint_unit, gripper_scale=scale)
