"""The `archive` command, which stores a finished study's frames as video."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Jobs, Json, StudyFolder, open_study

if TYPE_CHECKING:
    from robot_stack.datasets.archive import ArchiveResult

_NOTICE = (
    "Archiving is lossy for colour, and cannot be undone: video replaces the JPEGs of every demo and trial. "
    "Stamps, depth and the arm's streams stay exact. Releases without `archive` cannot open the result."
)


def archive(
    folder: StudyFolder,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first. A script is never asked.")] = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Store a finished study's frames as video. It is lossy for colour. Run it again to resume."""
    from robot_stack.core.workers import Workers
    from robot_stack.datasets.archive import archive

    study = open_study(folder)
    output.narrate(_NOTICE)
    if sys.stdin and sys.stdin.isatty() and not (yes or as_json):
        typer.confirm(f"Archive {output.plain(folder)}?", abort=True, err=True)
    with Workers.of(jobs, None) as workers, output.stage("Archive") as listener:
        result = archive(study.paths, workers, listener)
    if as_json:
        output.print_json(asdict(result))
    else:
        _print(result)
    if result.problems:
        raise typer.Exit(1)


def _print(result: "ArchiveResult") -> None:
    for kind, lines in (("Warning", result.warnings), ("Problem", result.problems)):
        for line in lines:
            print(f"{kind}: {output.plain(line)}")
    if result.archived:
        print(
            f"Archived {output.count(result.archived, 'episode')}, from {result.bytes_before / 1e6:,.1f} MB "
            f"to {result.bytes_after / 1e6:,.1f} MB. The worst frame has a PSNR of "
            f"{result.lowest_psnr_db} dB."
        )
    else:
        print("Nothing was archived.")
    others = {
        "Already archived": result.already_archived,
        "Without images": result.without_images,
        "Left as they were": len(result.warnings) + len(result.problems),
    }
    if line := " ".join(f"{what}: {count}." for what, count in others.items() if count):
        print(line)
