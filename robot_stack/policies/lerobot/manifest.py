"""A LeRobot checkpoint's manifest: from the export that it was trained on, or from a file."""

import logging
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.files import hash_files
from robot_stack.datasets.exporters.sidecar import SIDECAR_FILE, ExportedEpisode, Sidecar
from robot_stack.datasets.info import SECOND_VIEW
from robot_stack.datasets.manifest import (
    MANIFEST_FILE,
    CellLabel,
    Manifest,
    label_listed_cells,
    read_manifest,
    wire_key,
)
from robot_stack.design.cell import Cell
from robot_stack.policies.lerobot.checkpoint import IMAGE_PREFIX, KIND, Checkpoint
from robot_stack.policies.lerobot.training_data import episodes_used, find_dataset, was_trained_on

_LOG = logging.getLogger(__name__)
_DRAFT = "draft a manifest with `robot-stack manifest STUDY CHECKPOINT FILE`, and give --manifest FILE"


def manifest_for(checkpoint: Checkpoint, manifest_file: Path | None) -> Manifest:
    """`manifest_file` is the manifest of an export that has moved, or one that describes the checkpoint."""
    if manifest_file is None:
        if (export := find_export(checkpoint)) is None:
            raise InputError(_no_export(checkpoint))
        return manifest_from_export(checkpoint, export)
    given, sidecar = read_manifest(manifest_file), manifest_file.with_name(SIDECAR_FILE)
    if not (sidecar.is_file() and Sidecar.read(sidecar).id == given.id):
        return completed(checkpoint, given, manifest_file)
    if not was_trained_on(checkpoint, manifest_file.parent):
        raise InputError(
            f"{checkpoint.folder} was not trained on the export in {manifest_file.parent}, as their "
            f"statistics differ. Give the manifest of its own export, or {_DRAFT}."
        )
    return manifest_from_export(checkpoint, manifest_file.parent)


def find_export(checkpoint: Checkpoint) -> Path | None:
    dataset = find_dataset(checkpoint)
    return dataset if dataset and (dataset / SIDECAR_FILE).is_file() else None


def manifest_from_export(checkpoint: Checkpoint, export: Path) -> Manifest:
    if (train := checkpoint.train_config) is None:
        raise InputError(
            f"{checkpoint.folder} has no train_config.json, which says which episodes it was trained on. "
            f"Copy the whole checkpoint again, or {_DRAFT}."
        )
    exported, sidecar = read_manifest(export / MANIFEST_FILE), Sidecar.read(export / SIDECAR_FILE)
    episodes = episodes_used(train.dataset, sidecar.episodes)
    slots = [slot for slot in sidecar.slot_sizes if IMAGE_PREFIX + slot in checkpoint.cameras]
    if not slots:
        raise InputError(
            f"{checkpoint.folder} takes none of the export's images; train it with at least one."
        )
    parent = train.policy.pretrained_path or ""
    if "pretrained_model" in parent and not train.resume:
        _LOG.warning(
            "Caution: training began from %s, and a cell that only that checkpoint saw counts as unseen. "
            "To correct the cells, %s.",
            *(parent, _DRAFT),
        )
    manifest = Manifest(
        id=exported.id,
        rate_hz=sidecar.rate_hz,
        images=tuple(map(wire_key, slots)),
        image_size={wire_key(slot): sidecar.slot_sizes[slot] for slot in slots},
        replan_steps=checkpoint.config.replan_steps,
        conventions=exported.conventions,
        cameras={slot: camera for slot, camera in exported.cameras.items() if slot in slots},
        cells=label_listed_cells(
            (Cell(each.factors) for each in exported.cells), ((Cell(e.tags), _label(e)) for e in episodes)
        ),
        episodes=tuple(dict.fromkeys(each.source for each in episodes)),
        recipe={"policy": checkpoint.config.type, "export": exported.id},
    )
    return completed(checkpoint, manifest, export / MANIFEST_FILE)


def camera_keys(manifest: Manifest) -> dict[str, str]:
    """LeRobot's key for each slot's image. It is the one in an export, unless the manifest names another."""
    return {
        slot: ".".join(manifest.key_path(key))
        if (key := wire_key(slot)) in manifest.keys
        else IMAGE_PREFIX + slot
        for slot in manifest.image_slots
    }


def completed(checkpoint: Checkpoint, manifest: Manifest, origin: Path) -> Manifest:
    """Checks the manifest against the checkpoint, and sets what the checkpoint alone decides.

    The id covers the manifest too, so that trials from before and after a correction are not mixed.
    """
    given, needed = sorted(camera_keys(manifest).values()), sorted(checkpoint.cameras)
    if given != needed:  # LeRobot would shift the other cameras into the place of a missing one.
        raise InputError(
            f"{origin} gives the images {', '.join(given)}, and the policy was trained with "
            f"{', '.join(needed) or 'none'}; name each under `keys`, or {_DRAFT}."
        )
    if checkpoint.action_width != len(manifest.joints):
        raise InputError(
            f"{checkpoint.folder} gives {checkpoint.action_width} values a step, and {origin} describes "
            f"{len(manifest.joints)} joints; serve a policy that was trained for this arm."
        )
    if "stroke_m" in manifest.recipe:  # An export's manifest describes π0's images, and all of the episodes.
        raise InputError(f"{origin} is not beside its {SIDECAR_FILE}; give the one in the export's folder.")
    manifest = manifest.model_copy(update={"kind": KIND, "history": checkpoint.config.n_obs_steps})
    digest = hash_files(checkpoint.files)
    digest.update(manifest.model_dump_json(exclude={"id"}, exclude_defaults=True).encode())
    return manifest.model_copy(update={"id": digest.hexdigest()})


def _label(episode: ExportedEpisode) -> CellLabel:
    made = episode.derivation
    if episode.second_view or (made and made.method == SECOND_VIEW):
        return "second_view"
    return "synthetic" if made else "seen"


def _no_export(checkpoint: Checkpoint) -> str:
    dataset = checkpoint.train_config and checkpoint.train_config.dataset
    cause = (
        f"was trained on {dataset.root or dataset.repo_id}, and no export of that data is there now"
        if dataset
        else "has no train_config.json"
    )
    return (
        f"{checkpoint.folder} {cause}, so its cells and its rate are not known. If the export has moved, "
        f"give --manifest EXPORT/{MANIFEST_FILE}. If it was trained on other data, {_DRAFT}."
    )
