"""Exports a study: its demos in another trainer's format, and what a policy trained on them needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

import numpy as np

from robot_stack.core import extras
from robot_stack.core.errors import InputError, unknown
from robot_stack.core.progress import Listener, ignore
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.datasets import pi0_transforms
from robot_stack.datasets.exporters import aloha, folder
from robot_stack.datasets.exporters.canvas import common_size
from robot_stack.datasets.exporters.clip import ExportClip
from robot_stack.datasets.exporters.layout import ExportFormat, Piece
from robot_stack.datasets.exporters.selection import Selection, View, select
from robot_stack.datasets.exporters.sidecar import ExportedEpisode, Format, Sidecar
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest, label_cells
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study

FORMATS: tuple[Format, ...] = ("lerobot", "aloha")
CONFIG_FILE = "openpi_piper.py"
README_FILE = "README.md"

_TAGGED_VIEWS = Selection()


@dataclass(frozen=True)
class Export:
    sidecar: Sidecar
    manifest: Manifest
    steps: int
    held_out_skipped: int
    files_written: int


def parse_format(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"--format: {unknown('format', name, FORMATS)}")
    return FORMATS[FORMATS.index(name)]


def export(
    study: Study,
    out: Path,
    kind: Format,
    selection: Selection = _TAGGED_VIEWS,
    *,
    images: bool = False,
    keep_idle: bool = False,
    workers: Workers = IN_PROCESS,
    listener: Listener = ignore,
) -> Export:
    """Writes what `out` lacks."""
    rate_hz, video = study.design.rate_hz, kind == "lerobot" and not images
    if kind == "lerobot" and rate_hz != round(rate_hz):
        raise InputError(
            f"LeRobot needs a whole number of steps a second, and rate_hz is {rate_hz:g}; "
            f"change it in {study.root / SPEC_FILE}, or give --format aloha."
        )
    views, skipped = select(study, selection)
    clips = [ExportClip.of(view, rate_hz, keep_idle=keep_idle) for view in views]
    joints = [(clip.states.astype(np.float64), clip.actions.astype(np.float64)) for clip in clips]
    stroke_m = pi0_transforms.stroke_of(np.concatenate([states[:, 6] for states, _ in joints]))
    stats = pi0_transforms.NormStats.of(joints, pi0_transforms.HORIZON, stroke_m)
    sidecar = Sidecar(
        format=kind,
        video=video,
        rate_hz=rate_hz,
        image_size=common_size({clip.camera_size() for clip in clips}, even=video),
        nearly_constant=tuple(stats.nearly_constant),
        factors={name: factor.kind for name, factor in study.design.factors.items()},
        camera_factor=study.design.camera_factor,
        episodes=tuple(ExportedEpisode.of(index, clip) for index, clip in enumerate(clips)),
    )
    manifest = _manifest(study, views, sidecar.id, stroke_m)
    layout = _layout(sidecar, clips, stats)
    described = Piece.holding(MANIFEST_FILE, manifest.model_dump_json(indent=2).encode() + b"\n")
    written = folder.fill(
        out, sidecar, replace(layout, metadata=[*layout.metadata, described]), workers, listener
    )
    return Export(sidecar, manifest, sum(map(len, clips)), skipped, written)


def _layout(sidecar: Sidecar, clips: Sequence[ExportClip], stats: pi0_transforms.NormStats) -> ExportFormat:
    if sidecar.format == "aloha":
        return aloha.layout(clips, sidecar.rate_hz, sidecar.image_size)
    extras.require("lerobot")
    from robot_stack.datasets.exporters import lerobot

    layout = lerobot.layout(clips, round(sidecar.rate_hz), sidecar.image_size, video=sidecar.video)
    templates = resources.files("robot_stack.datasets.exporters") / "templates"
    for_openpi = [
        Piece.holding(pi0_transforms.STATS_FILE, stats.to_json()),
        *(Piece.holding(name, (templates / name).read_bytes()) for name in (CONFIG_FILE, README_FILE)),
    ]
    return replace(layout, metadata=[*layout.metadata, *for_openpi])


def _manifest(study: Study, views: Sequence[View], export_id: str, stroke_m: float) -> Manifest:
    return Manifest(
        id=export_id,
        kind=pi0_transforms.KIND,
        rate_hz=study.design.rate_hz,
        image_size=pi0_transforms.IMAGE_SIZE,
        resize="openpi",
        replan_steps=pi0_transforms.replan_steps(study.design.rate_hz, pi0_transforms.HORIZON),
        cells=label_cells(study.design, ((view.cell, view.label) for view in views)),
        episodes=tuple(dict.fromkeys(view.episode.info.id for view in views)),
        recipe={"stroke_m": stroke_m, "horizon": pi0_transforms.HORIZON},
    )
