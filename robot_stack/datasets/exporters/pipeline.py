"""Exports a study: selects the demos, computes their statistics and manifest, and writes the files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robot_stack.core.errors import InputError, check_choice
from robot_stack.core.progress import Listener, ignore
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.datasets import pi0_transforms
from robot_stack.datasets.conventions import Conventions
from robot_stack.datasets.exporters import folder
from robot_stack.datasets.exporters.card import README_FILE
from robot_stack.datasets.exporters.clip import ExportClip, common_size
from robot_stack.datasets.exporters.selection import ViewFilter, cameras_left_out, select
from robot_stack.datasets.exporters.sidecar import ExportedEpisode, Sidecar
from robot_stack.datasets.formats import EXPORTERS
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest, label_cells, wire_key
from robot_stack.datasets.study import Study
from robot_stack.design.image_slots import MAIN_IMAGE, is_wrist_name

_TAGGED_VIEWS = ViewFilter()


@dataclass(frozen=True)
class ExportResult:
    sidecar: Sidecar
    manifest: Manifest
    steps: int
    held_out_skipped: int
    files_written: int
    cameras_left_out: Mapping[str, int]
    """The recorded cameras that are not exported, each with its number of demos."""
    narrow_quantiles: Sequence[str]


def export(
    study: Study,
    out: Path,
    format_name: str,
    selection: ViewFilter = _TAGGED_VIEWS,
    workers: Workers = IN_PROCESS,
    listener: Listener = ignore,
    *,
    images: bool = False,
    keep_idle: bool = False,
    describe: Callable[[Sidecar, Manifest], bytes] = lambda sidecar, manifest: b"",
) -> ExportResult:
    """Exports the selected demos. Files that `out` has already are kept, so a second run resumes.

    `describe` gives the Markdown sections on the episodes, for a format that has a dataset card.
    """
    check_choice("--format", "format", format_name, EXPORTERS)
    exporter = EXPORTERS[format_name].load()
    if images and not exporter.HAS_VIDEO:
        raise InputError(f"--images replaces video, and --format {format_name} has none; leave it out.")
    rate_hz, video = study.design.rate_hz, exporter.HAS_VIDEO and not images
    views, skipped = select(study.store, selection)
    clips = [ExportClip.of(view, rate_hz, keep_idle=keep_idle) for view in views]
    motions = [(clip.states.astype(np.float64), clip.actions.astype(np.float64)) for clip in clips]
    joints, slots = views[0].episode.info.joints, list(views[0].image_slots)
    stroke_m = pi0_transforms.stroke_of(np.concatenate([states[:, joints.grippers] for states, _ in motions]))
    stats = pi0_transforms.NormStats.of(motions, pi0_transforms.HORIZON, stroke_m, joints)
    sizes = {slot: common_size({clip.camera_size(slot) for clip in clips}, even=video) for slot in slots}
    has_slots, image_keys = slots != [MAIN_IMAGE], pi0_transforms.pi0_image_keys(_slots_for_pi0(slots))
    sidecar = Sidecar(
        format=format_name,
        video=video,
        rate_hz=rate_hz,
        image_size=sizes[slots[0]],
        image_sizes=sizes if has_slots else {},
        nearly_constant=tuple(stats.nearly_constant),
        factors={name: factor.kind for name, factor in study.design.factors.items()},
        camera_factor=study.design.camera_factor,
        episodes=tuple(ExportedEpisode.of(index, clip) for index, clip in enumerate(clips)),
    )
    manifest = Manifest(
        id=sidecar.id,
        kind=pi0_transforms.KIND,
        rate_hz=rate_hz,
        image_size=pi0_transforms.IMAGE_SIZE,
        resize="openpi",
        images=tuple(map(wire_key, image_keys)),
        conventions=Conventions(columns=joints.names),
        replan_steps=pi0_transforms.replan_steps(rate_hz, pi0_transforms.HORIZON),
        cells=label_cells(study.design, ((view.cell, view.label) for view in views)),
        episodes=tuple(dict.fromkeys(view.episode.info.id for view in views)),
        cameras=study.design.images,
        recipe={"stroke_m": stroke_m, "horizon": pi0_transforms.HORIZON}
        | ({"image_keys": image_keys} if has_slots else {}),
    )
    layout = exporter.plan(clips, sidecar, stats)
    card = {README_FILE: layout.card.render(describe(sidecar, manifest))} if layout.card else {}
    layout = replace(layout, metadata={**layout.metadata, **card, MANIFEST_FILE: manifest.to_json()})
    written = folder.write_export(out, sidecar, layout, workers, listener)
    steps, left_out = sum(map(len, clips)), cameras_left_out(views)
    return ExportResult(sidecar, manifest, steps, skipped, written, left_out, stats.narrow_quantiles)


def _slots_for_pi0(slots: Sequence[str]) -> list[str]:
    """The first slot and up to two others, of which wrist cameras come first."""
    first, *others = slots
    chosen = sorted(others, key=lambda slot: not is_wrist_name(slot))[: len(pi0_transforms.IMAGE_KEYS) - 1]
    return [first, *(slot for slot in others if slot in chosen)]
