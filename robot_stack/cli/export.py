"""The `export` command, which writes a study's demos for another trainer."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Jobs, Json, Ray, StudyFolder, open_study
from robot_stack.core.errors import check_choice
from robot_stack.datasets.formats import EXPORTERS, describe
from robot_stack.design.cell import Cell

if TYPE_CHECKING:
    from robot_stack.datasets.exporters.pipeline import ExportResult
    from robot_stack.datasets.study import Study

_VIEWS = ("tagged", "all")


def export(
    folder: StudyFolder,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    format_name: Annotated[
        str, typer.Option("--format", metavar="|".join(EXPORTERS), help=f"One of: {describe(EXPORTERS)}.")
    ],
    only: Annotated[
        list[str] | None, typer.Option(metavar="a=x,b=y", help="Only cells with these values. Repeatable.")
    ] = None,
    views: Annotated[
        str, typer.Option(metavar="tagged|all", help="`all` adds each other camera as a further episode.")
    ] = "tagged",
    include_held_out: Annotated[
        bool, typer.Option("--include-held-out", help="Also export what falls in held-out cells.")
    ] = False,
    images: Annotated[bool, typer.Option("--images", help="Store PNG images in place of video.")] = False,
    keep_idle: Annotated[bool, typer.Option("--keep-idle", help="Keep each demo's idle ends.")] = False,
    jobs: Jobs = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Write the demos in another trainer's dataset format. Run it again to resume."""
    from robot_stack.analysis.report.dataset_card import coverage_and_audit
    from robot_stack.cli.episode_output import caution_about_doubts
    from robot_stack.core.workers import Workers
    from robot_stack.datasets.exporters import pipeline
    from robot_stack.datasets.exporters.card import README_FILE
    from robot_stack.datasets.exporters.selection import ViewFilter

    check_choice("--views", "choice", views, _VIEWS)
    selection = ViewFilter([Cell.parse(text) for text in only or ()], views == "all", include_held_out)
    study = open_study(folder)
    with Workers.of(jobs, ray, folder, out) as workers, output.stage("Export") as listener:
        done = pipeline.export(
            study,
            out,
            format_name,
            selection,
            workers,
            listener,
            images=images,
            keep_idle=keep_idle,
            describe=partial(coverage_and_audit, study.store),
        )
    origins, still = done.sidecar.episodes, done.sidecar.nearly_constant
    trimmed = sum(origin.source_steps for origin in origins) - done.steps
    if done.held_out_skipped:
        output.say(f"Left out {done.held_out_skipped} views in held-out cells; --include-held-out adds them.")
    for note in _camera_notes(study, done, all_views=selection.all_views):
        output.say(note)
    caution_about_doubts(study.store, done.manifest.episodes or ())
    if still:
        output.say(
            f"Caution: nearly constant in these demos: {', '.join(still)}. Normalising magnifies the noise "
            "there; record demos that vary more, or raise those `std` values before training."
        )
    if narrow := [name for name in done.narrow_quantiles if name not in still]:
        output.say(
            f"Caution: still or very slow in nearly all steps of these demos: {', '.join(narrow)}. The span "
            "from the 1% to the 99% quantile is tiny, so quantile normalisation, as in π0.5, magnifies any "
            "larger motion enormously; record demos that vary more, or widen `q01` and `q99` before training."
        )
    if as_json:
        output.print_json(
            {
                "out": str(out),
                "format": format_name,
                "id": done.manifest.id,
                "episodes": len(origins),
                "steps": done.steps,
                "trimmed_steps": trimmed,
                "held_out_skipped": done.held_out_skipped,
                "images": list(done.sidecar.slot_sizes),
                "cameras_left_out": list(done.cameras_left_out),
                "nearly_constant": still,
                "narrow_quantiles": done.narrow_quantiles,
                "cells": [cell.model_dump() for cell in done.manifest.cells],
                "files_written": done.files_written,
            }
        )
        return
    output.print_table(
        (*study.design.factors, "Label", "Episodes"),
        ((*cell.factors.values(), cell.label.replace("_", " "), cell.count) for cell in done.manifest.cells),
    )
    episodes = output.count(len(origins), "episode")
    print(f"\n{out} holds {episodes} and {done.steps} steps; {trimmed} idle steps were trimmed.")
    print(f"Its images are: {', '.join(done.sidecar.slot_sizes)}.")
    if (out / README_FILE).exists():
        print(f"{out / README_FILE} is its dataset card, with the commands to train on it and to upload it.")


def _camera_notes(study: "Study", done: "ExportResult", *, all_views: bool) -> Iterator[str]:
    """Names the recorded cameras that the export lacks, and the images that its π0 does not see."""
    viewpoints = study.store.known_values().get(study.design.camera_factor or "", ())
    for camera, demos in done.cameras_left_out.items():
        if camera not in viewpoints:
            fix = "To export it, name it under `images` in study.yaml; every exported demo must have it."
        elif all_views:
            fix = "Those views are in cells that are held out, or that --only does not select."
        else:
            fix = "--views all exports each such view as a further episode."
        yield f"Not exported: the camera {camera}, in {output.count(demos, 'demo')}. {fix}"
    if unseen := [slot for slot in done.sidecar.slot_sizes if slot not in done.manifest.image_slots]:
        yield (
            f"π0 takes three images, so its manifest and configs leave out {', '.join(unseen)}; "
            "to choose others, list three under `images` in study.yaml."
        )
