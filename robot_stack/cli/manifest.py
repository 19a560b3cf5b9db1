"""The `manifest` command, which drafts the manifest of a policy from another trainer."""

from pathlib import Path
from typing import Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import StudyFolder, open_study
from robot_stack.core.errors import InputError


def manifest(
    folder: StudyFolder,
    source: Annotated[
        str, typer.Argument(metavar="CHECKPOINT|URL", help="A folder from LeRobot or openpi, or a server.")
    ],
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The JSON file to write. It must be new.")],
    seen: Annotated[
        list[str] | None,
        typer.Option(metavar="demos|a=x,b=y", help="The cells that it was trained on. Repeatable."),
    ] = None,
) -> None:
    """Draft the manifest of a policy that was not trained on an export."""
    from robot_stack.core.files import write_atomically
    from robot_stack.datasets.manifest import UNKNOWN_LABEL
    from robot_stack.policies.drafting.checkpoints import draft_from_folder
    from robot_stack.policies.drafting.draft import seen_cells
    from robot_stack.policies.drafting.servers import draft_from_server
    from robot_stack.policies.serving.warm_up import reporting_wait

    study, is_server = open_study(folder), "://" in source
    cells = seen_cells(study, seen or ())
    if out.exists():
        raise InputError(f"{out} exists, and may hold your corrections; delete it, or give another file.")
    with reporting_wait("Asking the policy", lambda progress: output.say(progress.message)):
        draft = draft_from_server(study, source) if is_server else draft_from_folder(study, Path(source))
    if cells:
        draft.set_seen(study, cells)
    write_atomically(out, draft.to_json(study))
    print(f"Wrote {out}." + " These keys are guesses, so check each:" * bool(draft.guesses))
    for key, why in draft.guesses.items():
        print(output.paragraph(f"- {key}: {why}"))
    if "cells" in draft.fields:
        labels = [each.label for each in draft.manifest().cells]
        print(f"It says that the policy saw {output.count(len(labels) - labels.count('unseen'), 'cell')}.")
    else:
        print(
            output.paragraph(
                f'Only you know which cells it was trained on. Replace each "{UNKNOWN_LABEL}" in the file '
                'with "seen" or "unseen", or draft it again with --seen.'
            )
        )
    target = source if is_server or draft.is_served_by_us else "ws://127.0.0.1:8000"
    check = output.command("serve", target, "--manifest", out, "--check", folder)
    print(f"Check it before the arm moves: {check}")
