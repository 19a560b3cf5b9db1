"""The commands that make, fill and examine a study."""

from dataclasses import asdict
from typing import Annotated

import typer

from robot_stack.cli.options import MAX_SEED, Json, Rig, Source, StudyFolder


def init(
    folder: StudyFolder,
    template: Annotated[
        str, typer.Option(metavar="viewpoint|object-background", help="Which study to start from.")
    ] = "viewpoint",
    seed: Annotated[
        int, typer.Option(min=0, max=MAX_SEED, metavar="N", help="Seeds scenes and training.")
    ] = 0,
) -> None:
    """Make a study from a template."""
    from robot_stack.cli.output import command
    from robot_stack.data.study import SPEC_FILE, Study

    Study.create(folder, template, seed)
    print(f"Wrote {folder / SPEC_FILE}. Edit it, then see what to record: {command('plan', folder)}")


def plan(folder: StudyFolder, as_json: Json = False) -> None:
    """Show what is recorded, and which demo is next."""
    from robot_stack.audit.coverage import coverage
    from robot_stack.cli import output
    from robot_stack.data.study import Study

    study = Study.open(folder)
    progress = study.plan()
    cells, slot = coverage(study.design, progress), progress.next_slot()
    if as_json:
        entries = [
            {
                "factors": dict(each.cell),
                "role": each.role,
                "recorded": each.recorded,
                "planned": each.planned,
            }
            for each in cells
        ]
        upcoming = dict(slot.cell) if slot else None
        output.print_json(
            {"cells": entries, "recorded": progress.done, "total": progress.total, "next": upcoming}
        )
        return
    output.print_table(
        (*study.design.factors, "Role", "Recorded", "Planned"),
        ((*each.cell.values(), each.role.replace("_", " "), each.recorded, each.planned) for each in cells),
    )
    print(f"\n{progress.done} of {progress.total} demos are recorded.")
    if slot:
        print(f'Next: {slot.cell}: "{study.spec.instruction_for(slot.cell)}"')


def collect(
    folder: StudyFolder,
    rig: Rig,
    auto: Annotated[
        bool, typer.Option("--auto", help="Let the scripted operator start and keep each take.")
    ] = False,
    count: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Stop when the study holds N demos that are not rejected."),
    ] = None,
) -> None:
    """Record the plan's demos. Run it again to resume."""
    from robot_stack.cli import output
    from robot_stack.data.study import Study
    from robot_stack.robot.loading import load_rig
    from robot_stack.workflows import sessions

    study, rig_spec = Study.open(folder), load_rig(rig)
    with output.stage("Collect", records=True) as listener:
        sessions.collect(study, rig_spec, auto=auto, count=count, listener=listener)
    progress = study.plan()
    print(f"{progress.done} of {progress.total} demos are recorded.")
    if count is not None and count > progress.total:
        output.say(f"The plan ends before --count {count}; raise the counts in study.yaml to record more.")


def audit(source: Source, as_json: Json = False) -> None:
    """Measure which shortcuts the demos invite."""
    from robot_stack.audit.findings import audit_study, describe
    from robot_stack.cli import output
    from robot_stack.data.study import Study

    found = audit_study(Study.open(source))
    if as_json:
        output.print_json(asdict(found))
        return
    if not found.pairs:
        print("The study has no nuisance factor, so there is nothing to measure.")
        return
    output.print_table(
        ("Task", "Nuisance", "NMI", "Components"),
        ((pair.task, pair.nuisance, f"{pair.nmi:.3f}", pair.components) for pair in found.pairs),
    )
    print(f"\nMeasured over {found.demos} {found.basis} demos.")
    for pair in found.pairs:
        print(describe(pair))
    if any(pair.components > 1 for pair in found.pairs):
        print(f"To see which demos would join the groups: {output.command('bridge', source)}")


def bridge(
    source: Source,
    budget: Annotated[
        int | None,
        typer.Option(min=0, max=10**6, metavar="N", help="At most N demos. The default is 20 a bridge cell."),
    ] = None,
    hold_out: Annotated[
        list[str] | None, typer.Option(metavar="a=x,b=y", help="Also keep out of cells with these values.")
    ] = None,
    new_value: Annotated[
        list[str] | None, typer.Option(metavar="a=z", help="Bridge through this value, not a spare object.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Add the demos to the plan.")] = False,
    as_json: Json = False,
) -> None:
    """Propose the demos that weaken the shortcut."""
    from robot_stack.audit.proposal import propose_bridge
    from robot_stack.cli import output
    from robot_stack.data.study import Study
    from robot_stack.design.association import worst_nmi
    from robot_stack.design.cell import Cell

    study = Study.open(source)
    patterns, values = ([Cell.parse(text) for text in texts or ()] for texts in (hold_out, new_value))
    proposal = propose_bridge(study, budget, patterns, values)
    applied = apply and bool(proposal.add)
    if applied:
        study.accept_bridge(proposal.add)
    before, after = worst_nmi(proposal.before), worst_nmi(proposal.after)
    groups = max((pair.components for pair in proposal.after), default=1)
    if as_json:
        add = [{"factors": dict(cell), "count": count} for cell, count in proposal.add.items()]
        output.print_json(
            {
                "add": add,
                "nmi_before": before,
                "nmi_after": after,
                "components_after": groups,
                "applied": applied,
            }
        )
    elif not proposal.add:
        print(f"There is nothing to add: the plan's worst NMI stays at {before:.3f}.")
        worst = proposal.before[0] if before > 0 else None
        if worst and worst.components > 1 and budget != 0:
            print(
                f"It is that of {worst.task} and {worst.nuisance}; give a --new-value for each task factor."
            )
        elif worst and budget is None:
            print("For more than 20 demos a bridge cell, give a --budget.")
    else:
        output.print_table(
            (*study.design.factors, "Add"), ((*cell.values(), n) for cell, n in proposal.add.items())
        )
        print(f"\nThe plan's worst NMI goes from {before:.3f} to {after:.3f}.")
        if groups > 1:
            print(f"The demos would still fall into {groups} separate groups.")
        print("Added to the plan." if applied else "Run this again with --apply to add them to the plan.")
