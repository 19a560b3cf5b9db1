"""The `episodes` commands, which list and curate a study's demos, and `verify`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Json, StudyFolder, open_study
from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically
from robot_stack.design.cell import Cell

if TYPE_CHECKING:
    from robot_stack.datasets.catalogue import CatalogueEntry, Unreadable
    from robot_stack.datasets.episode_store import EpisodeStore
    from robot_stack.datasets.study import Study

app = typer.Typer(no_args_is_help=True, help="List, curate and tidy demos. All but `prune` can be undone.")

_NAMED = "A number, a range such as 3-7, an id, or tags such as a=x,b=y."
Names = Annotated[list[str], typer.Argument(metavar="EPISODE...", help=_NAMED)]


def verify(folder: StudyFolder, as_json: Json = False) -> None:
    """Check every episode's structure, checksums and timing, and the checkpoints' weights."""
    from robot_stack.datasets import verification
    from robot_stack.policies.verification import verify_checkpoints

    study = open_study(folder)
    with output.stage("Verify") as listener:
        found = verification.verify(study, listener)
        verify_checkpoints(study.paths, found, listener)
    if as_json:
        output.print_json(asdict(found))
    else:
        for kind, lines in (("Warning", found.warnings), ("Problem", found.problems)):
            for line in lines:
                print(f"{kind}: {output.plain(line)}")
        undone = f", {found.undone} undone" * bool(found.undone)
        print(
            f"Intact: {output.count(found.episodes, 'demo')} ({found.rejected} rejected{undone}) and "
            f"{output.count(found.trials, 'trial')}. Set aside: {found.set_aside}. "
            f"Intact checkpoints: {found.checkpoints}. "
            f"Problems: {len(found.problems)}. Warnings: {len(found.warnings)}."
        )
    if found.problems:
        raise typer.Exit(1)


@app.command("list")
def list_(
    folder: StudyFolder,
    only: Annotated[
        list[str] | None, typer.Option(metavar="a=x,b=y", help="Only those with these tags. Repeatable.")
    ] = None,
    flawed: Annotated[bool, typer.Option("--flawed", help="Only those that fail the quality check.")] = False,
    as_json: Json = False,
) -> None:
    """List the demos, and the episodes that were set aside."""
    from robot_stack.cli import episode_output
    from robot_stack.datasets import lookup

    study = open_study(folder)
    catalogue = lookup.demos_and_set_aside(study)
    entries = lookup.matching(catalogue, [Cell.parse(text) for text in only or ()])
    entries = [entry for entry in entries if entry.flaws or not flawed]
    episode_output.print_list(
        list(study.design.factors), replace(catalogue, entries=entries), as_json=as_json
    )


@app.command()
def show(
    folder: StudyFolder,
    name: Annotated[str, typer.Argument(metavar="EPISODE", help="Its number or id.")],
    image: Annotated[
        Path | None,
        typer.Option(
            "--image", "--picture", metavar="FILE", help="Also draw its frames and joints, as a PNG file."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show one episode's tags, timing and quality check."""
    from robot_stack.cli import episode_output
    from robot_stack.datasets import lookup

    study, chosen = _choose(folder, [name])
    if len(chosen) > 1:
        raise InputError(f"{name!r:.80} stands for {len(chosen)} episodes; give the id of one.")
    (entry,) = lookup.readable(chosen)
    if image and image.suffix.lower() != ".png":
        raise InputError(f"--image {image} is not the name of a PNG file; end it in .png.")
    episode_output.print_details(study.store, entry, as_json=as_json)
    if image:
        from robot_stack.analysis.report.contact_sheet import episode_sheet

        write_atomically(image, episode_sheet(study.store.open_entry(entry)))
        output.say(f"Wrote {image}")


@app.command()
def retag(
    folder: StudyFolder,
    names: Names,
    tag: Annotated[list[str] | None, typer.Option(metavar="a=x", help="A new value. Repeatable.")] = None,
    instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A new instruction, in place of the study's.")
    ] = None,
) -> None:
    """Change demos' tags. Their instruction and camera are updated to match."""
    from robot_stack.datasets import curation, lookup

    if not tag and instruction is None:
        raise InputError("Nothing is to change; give --tag a=x or --instruction TEXT.")
    study, chosen = _choose(folder, names)
    changed = curation.retag(
        study, lookup.readable(chosen), Cell.parse(",".join(tag)) if tag else {}, instruction
    )
    _print_change(study.store, "Retagged", changed, chosen)


@app.command()
def reject(
    folder: StudyFolder,
    names: Names,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why; it is stored in the log.")] = "",
) -> None:
    """Reject demos, so that they no longer count. Their slots return to the plan."""
    from robot_stack.datasets import curation

    study, chosen = _choose(folder, names)
    _print_change(study.store, "Rejected", curation.reject(study, chosen, reason), chosen)


@app.command()
def restore(folder: StudyFolder, names: Names) -> None:
    """Restore rejected demos, or episodes that were set aside."""
    from robot_stack.datasets import curation, lookup

    study, chosen = _choose(folder, names)
    _print_change(study.store, "Restored", curation.restore(study, lookup.readable(chosen)), chosen)


@app.command()
def merge(
    folder: StudyFolder,
    other: Annotated[Path, typer.Argument(metavar="OTHER", help="The study to copy from.")],
) -> None:
    """Copy another study's demos into this one. Run it again to resume."""
    from robot_stack.datasets import curation

    study, source = open_study(folder), open_study(other)
    with output.stage("Merge") as listener:
        added, left_out = curation.merge(study.store, source.store, listener)
    if left_out:
        print(f"Left out {output.count(left_out, 'demo')} that {folder} has already, or has pruned.")
    _print_change(study.store, "Merged", len(added), added)


@app.command()
def rename(
    folder: StudyFolder,
    factor: Annotated[str, typer.Argument(metavar="FACTOR", help="The factor that has the value.")],
    old: Annotated[str, typer.Argument(metavar="OLD", help="Its present name.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
) -> None:
    """Rename a value in demos, trials, bridges and manifests. Edit study.yaml before or after."""
    from robot_stack.cli import tidying_output
    from robot_stack.datasets import renaming

    study = open_study(folder)
    tidying_output.print_rename(study, renaming.rename(study, factor, old, new))


@app.command()
def trim(
    folder: StudyFolder,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[EPISODE]...", help=f"{_NAMED} Default: all demos.")
    ] = None,
    start: Annotated[
        float | None, typer.Option(metavar="S", help="Keep from this second of the recording.")
    ] = None,
    end: Annotated[
        float | None, typer.Option(metavar="S", help="Keep up to this second of the recording.")
    ] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only list the cuts.")] = False,
) -> None:
    """Trim demos. Without --start or --end, their idle starts are found and cut."""
    from robot_stack.cli import tidying_output
    from robot_stack.datasets import lookup, trimming

    if not names and (start, end) != (None, None):
        raise InputError("--start and --end need the demos to trim; name them, such as 12 or 3-7.")
    study, chosen = _choose(folder, names or ())
    entries = lookup.readable(chosen) if names else study.store.originals()
    with output.stage("Measure") as listener:
        cuts = trimming.plan(study, entries, start, end, listener)
    tidying_output.print_cuts(cuts)
    if preview:
        print(f"{output.count(len(cuts), 'demo')} would be trimmed. Nothing was changed.")
    else:
        trimming.trim(study, cuts)
        _print_change(study.store, "Trimmed", len(cuts), [each for each in entries if not each.derivation])


@app.command()
def prune(
    folder: StudyFolder,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them. This cannot be undone.")] = False,
    undone: Annotated[
        bool, typer.Option("--undone", help="Also those of undone imports, and outdated augmentation.")
    ] = False,
) -> None:
    """Delete rejected and set-aside episodes. Without --yes, list them and the study's disk use."""
    from robot_stack.cli import tidying_output
    from robot_stack.datasets import pruning

    study = open_study(folder)
    if yes:
        with output.stage("Prune") as listener:
            found = pruning.prune(study, listener, undone=undone)
    else:
        found = pruning.prunable(study, undone=undone)
    again = output.command("episodes", "prune", folder, *["--undone"] * undone, "--yes")
    tidying_output.print_pruning(study, found, None if yes else again)


@app.command()
def undo(
    folder: StudyFolder,
    only_import: Annotated[
        bool, typer.Option("--import", help="The latest import, whatever came after it.")
    ] = False,
) -> None:
    """Undo the latest retag, rename, trim, rejection, restore, merge or import."""
    from robot_stack.datasets import curation, log

    study = open_study(folder)
    change = curation.undo(study, only_import=only_import)
    when = f"{change.at.astimezone():%Y-%m-%d %H:%M}"
    print(f"Undid the {change.noun} of {output.count(len(change.episodes), 'episode')}, from {when}.")
    if gone := study.log.decisions().pruned.intersection(change.episodes):
        print(f"Of those, {len(gone)} had been pruned, and an undo brings no file back.")
    if isinstance(change, log.Renamed):
        print(
            output.plain(f"{change.factor}={change.old} is back. {study.paths.spec} must call it that too.")
        )


def _choose(folder: Path, names: Sequence[str]) -> "tuple[Study, list[CatalogueEntry | Unreadable]]":
    from robot_stack.datasets import lookup

    study = open_study(folder)
    trials = lookup.trials_named(study, names)
    demos = lookup.choose(lookup.demos_and_set_aside(study), [name for name in names if name not in trials])
    return study, [*demos, *trials.values()]


def _print_change(
    store: "EpisodeStore", verb: str, changed: int, chosen: "Sequence[CatalogueEntry | Unreadable]"
) -> None:
    noun = "episode" if any(each.path.parent == store.paths.trials for each in chosen) else "demo"
    message = f"{verb} {output.count(changed, noun)}"
    message += f"; {len(chosen) - changed} needed no change." if changed < len(chosen) else "."
    undo = output.command("episodes", "undo", store.paths.root)
    print(f"{message} To undo that: {undo}" if changed else message)
    protected, filling = store.count_held_out({each.id for each in chosen})
    if protected:
        print(f"In held-out cells, and so not trained on: {protected}.")
    if filling:
        print(f"Augmented to fill held-out cells, and trained on: {filling}.")
