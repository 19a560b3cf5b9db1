"""The commands that make new episodes from recorded ones."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Jobs, Json, Ray, StudyFolder, open_study
from robot_stack.core.errors import RobotStackError
from robot_stack.core.files import write_atomically

if TYPE_CHECKING:
    from robot_stack.datasets.study import Study
    from robot_stack.vision.augment.run import AugmentResult, Method, Scope

app = typer.Typer(no_args_is_help=True, help="Break a shortcut with edited images, and no robot.")

_MAX_PROBLEMS = 10

Only = Annotated[
    list[str] | None, typer.Option(metavar="DEMOS", help="A number, a range, an id or tags. Repeatable.")
]
HeldOut = Annotated[bool, typer.Option("--include-held-out", help="Also fill held-out cells.")]
Preview = Annotated[bool, typer.Option("--preview", help="Only draw a contact sheet of a few examples.")]
Factor = Annotated[str | None, typer.Option(metavar="NAME", help="The factor to swap, if it is ambiguous.")]
Click = Annotated[
    list[str] | None,
    typer.Option(metavar="[DEMOS@][IMAGE:]U,V", help="A first-frame pixel of what is swapped. Repeatable."),
]
Sam = Annotated[str | None, typer.Option(metavar="NAME", help="The SAM 2 model's name or folder.")]
SamSize = Annotated[
    int | None, typer.Option(min=128, max=1024, metavar="PX", help="SAM 2's input size. The default is 256.")
]


@app.command()
def viewpoint(
    folder: StudyFolder,
    method: Annotated[
        str, typer.Option(metavar="auto|depth|plane", help="`auto` prefers a recorded second view.")
    ] = "auto",
    model: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Your own novel-view function.")
    ] = None,
    rig: Annotated[
        str | None, typer.Option(metavar="sim|FILE", help="Use this rig's table height and calibrations.")
    ] = None,
    factor: Factor = None,
    only: Only = None,
    include_held_out: HeldOut = False,
    preview: Preview = False,
    jobs: Jobs = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Add each demo from the other cameras or tripod positions. Run it again to resume."""
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.vision.augment.run import Scope
    from robot_stack.vision.augment.viewpoint import Viewpoints

    study = open_study(folder)
    spec = load_rig(rig, study.design.camera_names, check_devices=False) if rig else None
    calibration, table_m = (spec.calibration_at, spec.arm.table_height_m) if spec else (None, 0.0)
    viewpoints = Viewpoints(
        study, method, factor=factor, model=model, calibration=calibration, table_m=table_m
    )
    _run(study, viewpoints, Scope(only or (), include_held_out, preview), jobs, ray, as_json)


@app.command()
def objects(
    folder: StudyFolder,
    click: Click = None,
    detector: Annotated[
        str | None, typer.Option(metavar="NAME", help="Finds objects by name: a model such as OWL-ViT.")
    ] = None,
    gripper: Annotated[
        list[str] | None,
        typer.Option(metavar="[DEMOS@]U,V", help="A finger, for a moving camera. Repeatable."),
    ] = None,
    keyframes: Annotated[
        int | None,
        typer.Option(
            min=1, max=10_000, metavar="N", help="Frames of a demo that SAM 2 segments (default 4)."
        ),
    ] = None,
    swap_only: Annotated[bool, typer.Option("--swap-only", help="Skip the distractor-only copy.")] = False,
    factor: Factor = None,
    sam: Sam = None,
    sam_size: SamSize = None,
    only: Only = None,
    include_held_out: HeldOut = False,
    preview: Preview = False,
    jobs: Jobs = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Put another demo's object in the target's place. Run it again to resume."""
    from robot_stack.vision.augment.masking import Models
    from robot_stack.vision.augment.objects import Objects, Prompting
    from robot_stack.vision.augment.prompts import Clicks
    from robot_stack.vision.augment.run import Scope

    study = open_study(folder)
    clicks = Clicks.parse(study.store, click or (), "--click")
    fingers = Clicks.parse(study.store, gripper or (), "--gripper")
    prompting = Prompting(Models.find(sam, sam_size, keyframes, detector), clicks, fingers)
    method = Objects(study, prompting, factor=factor, swap_only=swap_only)
    _run(study, method, Scope(only or (), include_held_out, preview), jobs, ray, as_json)


@app.command()
def background(
    folder: StudyFolder,
    click: Click = None,
    factor: Factor = None,
    sam: Sam = None,
    sam_size: SamSize = None,
    only: Only = None,
    include_held_out: HeldOut = False,
    preview: Preview = False,
    jobs: Jobs = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Put each demo on the other demos' backgrounds. Run it again to resume."""
    from robot_stack.vision.augment.background import Backgrounds
    from robot_stack.vision.augment.masking import Models
    from robot_stack.vision.augment.prompts import Clicks
    from robot_stack.vision.augment.run import Scope

    study = open_study(folder)
    clicks = Clicks.parse(study.store, click or (), "--click")
    method = Backgrounds(study.store, Models.find(sam, sam_size), clicks, factor=factor)
    _run(study, method, Scope(only or (), include_held_out, preview), jobs, ray, as_json)


def _run(
    study: "Study", method: "Method", scope: "Scope", jobs: int | None, ray: str | None, as_json: bool
) -> None:
    from robot_stack.analysis.report.contact_sheet import contact_sheet
    from robot_stack.core.workers import Workers
    from robot_stack.vision.augment.run import augment

    with Workers.of(jobs, ray, study.root) as workers, output.stage("Augment") as listener:
        result = augment(study, method, scope, workers, listener)
    sheet = study.paths.reports / f"augment-{method.name}.png" if result.samples else None
    if sheet:
        write_atomically(sheet, contact_sheet(result.samples))
    for problem in result.problems[:_MAX_PROBLEMS]:
        output.say(output.plain(f"Skipped {problem}"))
    _print(study, result, scope.preview, sheet, as_json)
    if result.problems:
        failed = output.count(len(result.problems), "demo")
        raise RobotStackError(f"{failed} could not be augmented; the others were.")


def _print(
    study: "Study", result: "AugmentResult", is_preview: bool, sheet: Path | None, as_json: bool
) -> None:
    from robot_stack.analysis.audit.source import nmi_by_augmenting

    counts = Counter((each.method, each.cell, each.held_out) for each in ([] if is_preview else result.made))
    pairs = nmi_by_augmenting(study)
    if result.held_out_skipped:
        output.say(f"Left out {result.held_out_skipped} in held-out cells; --include-held-out adds them.")
    if result.corrections_skipped:
        skipped = output.count(result.corrections_skipped, "correction")
        output.say(f"Left out {skipped}, as this method needs demos that begin where the task begins.")
    if result.overlapping:
        output.say(
            f"Caution: another method made {result.overlapping} episodes of these demos for the same cells. "
            "They count too; `robot-stack episodes list` shows them, and `episodes reject` takes them out."
        )
    if as_json:
        cells = [
            {"factors": dict(cell), "method": method, "count": count, "held_out": held_out}
            for (method, cell, held_out), count in counts.items()
        ]
        output.print_json(
            {
                "added": counts.total(),
                "already_there": result.already_there,
                "held_out_skipped": result.held_out_skipped,
                "cells": cells,
                "pairs": [vars(each) for each in pairs],
                "problems": result.problems,
                "sheet": sheet and str(sheet),
            }
        )
        return
    if counts:
        rows = ((*cell.values(), method, n, "held out" * held) for (method, cell, held), n in counts.items())
        output.print_table((*study.design.factors, "Method", "Added", ""), rows)
        print()
    if is_preview:
        print("This was a preview, and nothing was added.")
    else:
        print(f"Added {output.count(counts.total(), 'episode')}; {result.already_there} were there already.")
        for each in pairs:
            print(output.plain(each))
    if sheet:
        print(f"Look at them before you train: {sheet}")
