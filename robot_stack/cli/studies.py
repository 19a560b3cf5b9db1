"""The commands that create a study, plan and collect its demos and corrections, and open its console."""

from contextlib import closing, suppress
from typing import Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import (
    MAX_SEED,
    ConsoleHost,
    ConsolePort,
    Json,
    Manifests,
    NoConsole,
    Rig,
    StudyFolder,
)


def init(
    folder: StudyFolder,
    template: Annotated[
        str, typer.Option(metavar="NAME", help="viewpoint, viewpoint-spread, object-background or custom.")
    ] = "viewpoint",
    seed: Annotated[
        int, typer.Option(min=0, max=MAX_SEED, metavar="N", help="Seeds scenes and training.")
    ] = 0,
) -> None:
    """Make a study from a template."""
    from robot_stack.datasets.paths import SPEC_FILE
    from robot_stack.datasets.study import Study

    Study.create(folder, template, seed)
    print(f"Wrote {folder / SPEC_FILE}. Edit it, then see what to record: {output.command('plan', folder)}")


def plan(folder: StudyFolder, as_json: Json = False) -> None:
    """Show what is recorded, and which demo is next."""
    from robot_stack.analysis.audit.coverage import coverage
    from robot_stack.datasets.study import Study
    from robot_stack.design.forecast import look_ahead

    study = Study.open(folder)
    progress = study.plan()
    cells, slot = coverage(study.design, progress), progress.next_slot()
    ahead = look_ahead(progress)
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
        counts = {"recorded": progress.done, "total": progress.total}
        schedule = {
            "order": list(map(dict, ahead.order)),
            "set_up_s": ahead.set_up_s,
            "shuffled_set_up_s": ahead.shuffled_s,
        }
        output.print_json(
            {"cells": entries, **counts, "next": upcoming, **schedule, "cautions": ahead.cautions}
        )
        return
    output.print_table(
        (*study.design.factors, "Role", "Recorded", "Planned"),
        ((*each.cell.values(), each.role.replace("_", " "), each.recorded, each.planned) for each in cells),
    )
    print(f"\n{progress.done} of {progress.total} demos are recorded.")
    if slot:
        print(f'Next: {slot.cell}: "{study.spec.instruction_for(slot)}"')
    if ahead.shuffled_s:
        print(
            f"The next {len(ahead.order)} demos need {ahead.set_up_s / 60:.1f} min of changes to the set-up, "
            f"against {ahead.shuffled_s / 60:.1f} min in a random order."
        )
    for caution in ahead.cautions:
        print(output.paragraph(f"Caution: {caution}"))


def collect(
    folder: StudyFolder,
    rig: Rig,
    auto: Annotated[
        bool, typer.Option("--auto", help="Let the scripted operator start and keep each episode.")
    ] = False,
    count: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Stop when the study holds N demos that are not rejected."),
    ] = None,
    host: ConsoleHost = None,
    port: ConsolePort = None,
    no_console: NoConsole = False,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Try it in the simulator, in a scratch copy of the study.")
    ] = False,
) -> None:
    """Record the plan's demos. Run it again to resume."""
    from robot_stack.cli.kept_console import kept_console
    from robot_stack.datasets.study import Study
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.runtime.launch.planning import plan_console
    from robot_stack.workflows import rehearsal, sessions

    study, console = Study.open(folder), plan_console(host, port, wanted=not no_console)
    if rehearse:
        study, rig_spec = rehearsal.prepare(study, rig, auto=auto)
        output.say(
            f"This is a rehearsal in the simulator. Its demos go to {study.root}; delete that afterwards."
        )
    else:
        rig_spec = load_rig(rig, study.design.camera_names)
    with kept_console() as kept:
        with output.stage("Collect", records=True) as listener:
            sessions.collect(
                study, rig_spec, auto=auto, count=count, listener=listener, console=console, kept=kept
            )
        progress = study.plan()
        if rehearse:
            rehearsed = output.count(len(study.store.originals()), "demo")
            print(f"Rehearsed {rehearsed} in {study.root}. {folder} is unchanged.")
        else:
            print(f"{progress.done} of {progress.total} demos are recorded.")
        if count is not None and count > progress.total:
            output.say(
                f"The plan ends before --count {count}; raise the counts in study.yaml to record more."
            )


def correct(
    folder: StudyFolder,
    rig: Rig,
    policy: Annotated[
        str, typer.Option(metavar="NAME[=URL]", help="A checkpoint of the study, or a policy server.")
    ],
    manifest: Manifests = None,
    rollouts: Annotated[int, typer.Option(min=1, metavar="N", help="How many rollouts to run.")] = 10,
    only: Annotated[
        list[str] | None, typer.Option(metavar="a=x,b=y", help="Only in cells that match. Repeatable.")
    ] = None,
    host: ConsoleHost = None,
    port: ConsolePort = None,
    no_console: NoConsole = False,
) -> None:
    """Take over from a policy, and keep what you drive as demos (DAgger)."""
    from robot_stack.cli.kept_console import kept_console
    from robot_stack.datasets.study import Study
    from robot_stack.design.cell import Cell
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.runtime.launch.planning import plan_console
    from robot_stack.workflows import sessions

    study, console = Study.open(folder), plan_console(host, port, wanted=not no_console)
    rig_spec, before = load_rig(rig, study.design.camera_names), study.plan().done
    with kept_console() as kept:
        with output.stage("Correct", records=True) as listener:
            sessions.correct(
                study,
                rig_spec,
                policy,
                manifest or (),
                rollouts=rollouts,
                only=list(map(Cell.parse, only or ())),
                listener=listener,
                console=console,
                kept=kept,
            )
        added = study.plan().done - before
        print(f"Recorded {output.count(max(added, 0), 'correction')}.")
        if added > 0:
            print(f"Check them for shortcuts before you train again: {output.command('audit', folder)}")


def console(folder: StudyFolder, host: ConsoleHost = None, port: ConsolePort = None) -> None:
    """Review, audit, mark and score a study in the browser, with no robot."""
    from robot_stack.core import extras
    from robot_stack.datasets.study import Study

    study = Study.open(folder)
    extras.require("console")
    from robot_stack.runtime.console.app import serve
    from robot_stack.runtime.console.listen import LOOPBACK, listen

    with closing(listen(host or LOOPBACK, port)) as listening, suppress(KeyboardInterrupt):
        print(f"{listening.notice}\nCtrl-C closes it.", flush=True)
        serve(listening, study.root.absolute(), run_id=None)
