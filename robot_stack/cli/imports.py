"""The `import` command, which brings another recorder's episodes into a study."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Json
from robot_stack.core.errors import InputError
from robot_stack.datasets.formats import IMPORTERS, describe
from robot_stack.design.cell import Cell

if TYPE_CHECKING:
    from robot_stack.datasets.importers.options import ImportOptions
    from robot_stack.datasets.importers.source_episode import ReadFailure, SourceEpisode


def import_(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help=f"A file or a folder: {describe(IMPORTERS)}.")
    ],
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The study's folder. A new one gets a study.yaml.")
    ],
    instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The task, where the source does not say.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="a=x", help="A tag for every episode. Repeatable.")
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option("--tags", metavar="TABLE", help="A column `episode`, and one for each factor."),
    ] = None,
    arm: Annotated[
        str | None, typer.Option(metavar="left|right|both", help="Of two arms. Default: those that move.")
    ] = None,
    colour: Annotated[
        str | None, typer.Option(metavar="rgb|bgr", help="The cameras' channel order. Default: rgb.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Steps a second, where the source does not say.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="The camera for the image `main`.")
    ] = None,
    robot: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="The data's arm: piper, piper_x, piper_l or piper_h. Needed to replay or train.",
        ),
    ] = None,
    rig: Annotated[
        str | None,
        typer.Option("--rig", metavar="RIG", help="As --robot, with this rig's arm model and joint limits."),
    ] = None,
    gripper_scale: Annotated[
        float | None, typer.Option(metavar="X", help="With --robot: metres for each unit of the gripper.")
    ] = None,
    state_key: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="An array or topic of the state. Repeat it to join several."),
    ] = None,
    action_key: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="An array or topic of the action. Repeat it to join several."),
    ] = None,
    image_key: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A camera's array or topic. Repeatable. Default: all."),
    ] = None,
    no_video: Annotated[bool, typer.Option("--no-video", help="Leave the images out, for an audit.")] = False,
    preview: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Import nothing: list the keys and episodes, and draw the first."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Bring another recorder's episodes into a study. Run it again to resume."""
    from robot_stack.datasets.importers.keys import Keys
    from robot_stack.datasets.importers.options import ImportOptions
    from robot_stack.drivers.rig_file import load_rig

    choices: dict[str, Any] = {"arm": arm, "colour": colour, "robot": robot}  # Options checks them.
    options = ImportOptions(
        instruction=instruction,
        tags=Cell.parse(",".join(tag)) if tag else {},
        table=table,
        rate_hz=rate,
        camera=camera,
        rig_arm=load_rig(rig, check_devices=False).arm.kinematics if rig else None,
        gripper_scale=gripper_scale,
        video=not no_video,
        keys=Keys(tuple(state_key or ()), tuple(action_key or ()), tuple(image_key or ())),
        **choices,
    )
    if preview is None:
        _import(source, folder, options, as_json)
    else:
        _preview(source, folder, options, preview, as_json)


def _import(source: Path, folder: Path, options: "ImportOptions", as_json: bool) -> None:

    from robot_stack.datasets.importers import pipeline

    with output.stage("Import") as listener:
        result = pipeline.import_episodes(source, folder, options, listener)
    cells = Counter(demo.tags for demo in result.imported)
    steps = sum(len(demo.recording) for demo in result.imported)
    _print_notes(result.notes, result.refused)
    if as_json:
        output.print_json(
            {
                "study": str(folder),
                "imported": len(result.imported),
                "skipped": len(result.skipped),
                "steps": steps,
                "episodes": [
                    {"id": demo.id, "name": demo.recording.location.name} for demo in result.imported
                ],
                "cells": [{"factors": dict(cell), "count": count} for cell, count in cells.items()],
                "notes": result.notes,
                "problems": list(map(str, result.refused)),
            }
        )
    else:
        if cells:
            rows = ((*cell.values(), count) for cell, count in cells.items())
            output.print_table((*next(iter(cells)), "Episodes"), rows)
            print()
        imported, skipped, refused = len(result.imported), len(result.skipped), len(result.refused)
        print(f"Episodes: {imported} imported, {skipped} there already, {refused} refused.")
        if imported or skipped:
            undo = output.command("episodes", "undo", folder, "--import")
            print(f"To import them with other options, first undo the latest import: {undo}")
    if result.refused:
        raise typer.Exit(1 if result.imported or result.skipped else InputError.exit_status)


def _preview(source: Path, folder: Path, options: "ImportOptions", image: Path, as_json: bool) -> None:
    from robot_stack.datasets.importers import discovery, preview, resolution
    from robot_stack.datasets.importers.source_episode import split_failures

    preview.check_path(image)
    notes: list[str] = []
    found = discovery.find(source, options.keys, ignoring=folder, notes=notes)
    candidates = discovery.candidates(found)
    if candidates and not as_json:  # First, as they are needed most when no episode can be read.
        output.print_table(list(candidates[0].row()), (list(each.row().values()) for each in candidates))
        print()
    recordings, refused = split_failures(found)
    preview.draw(recordings[0], options, image)
    notes += dict.fromkeys(note for each in recordings for note in resolution.assumptions(each, options))
    notes += resolution.repairs(recordings)
    episodes = [_describe(each, options) for each in recordings]
    _print_notes(notes, refused)
    if as_json:
        listed = {"keys": list(map(asdict, candidates)), "episodes": episodes}
        output.print_json(
            {"preview": str(image), **listed, "notes": notes, "problems": list(map(str, refused))}
        )
    else:
        _print_episodes(episodes)
        print(f"Nothing was imported. {image} shows {recordings[0].location.name}.")
    if refused:
        raise typer.Exit(1)


def _describe(recording: "SourceEpisode", options: "ImportOptions") -> dict[str, Any]:
    from robot_stack.datasets.importers import arms, resolution

    return {
        "number": recording.location.number,
        "name": recording.location.name,
        "layout": recording.layout.name,
        "steps": len(recording),
        "rate_hz": resolution.rate_of(recording, options),
        "cameras": list(recording.cameras),
        "moving": sorted(arms.moving_sides([recording])) if arms.split_arms(recording) else None,
        "instruction": recording.instruction or None,
    }


def _print_episodes(episodes: Sequence[dict[str, Any]]) -> None:
    def row(each: dict[str, Any]) -> tuple[object, ...]:
        moving = "one arm" if each["moving"] is None else ", ".join(each["moving"]) or "neither"
        number = "" if each["number"] is None else each["number"]
        return number, each["name"], each["steps"], moving, each["instruction"] or ""

    output.print_table(("Number", "Name", "Steps", "Moving", "Instruction"), map(row, episodes))
    print()
    kinds = Counter((each["layout"], each["rate_hz"], ", ".join(each["cameras"])) for each in episodes)
    for (layout, rate_hz, cameras), count in kinds.items():
        print(f"{count} in the layout {layout}, at {rate_hz:g} Hz. Cameras: {cameras or 'none'}.")


def _print_notes(notes: Iterable[str], refused: Iterable["ReadFailure"]) -> None:
    for line in (*notes, *(f"Error: {each}" for each in refused)):
        output.say(line)
