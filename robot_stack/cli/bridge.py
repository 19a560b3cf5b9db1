"""The `bridge` command, which plans the demos that weaken a shortcut."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Json, Nuisances, StudyOrTable, Tasks, open_study
from robot_stack.core.errors import InputError
from robot_stack.design.cell import Cell

if TYPE_CHECKING:
    from robot_stack.analysis.audit.bridge_proposal import BridgeProblem, BridgeProposal
    from robot_stack.datasets.study import Study
    from robot_stack.design.bridge.planner import PlanMetrics

_CURVE_ROWS = 6
_NOTABLE_NMI = 0.02


def bridge(
    source: StudyOrTable,
    task: Tasks = None,
    nuisance: Nuisances = None,
    budget: Annotated[
        int | None,
        typer.Option(min=0, max=10**6, metavar="N", help="At most N demos. The default is 20 a bridge cell."),
    ] = None,
    target_nmi: Annotated[
        float | None, typer.Option(metavar="X", help="As few demos as bring the worst NMI down to X.")
    ] = None,
    hold_out: Annotated[
        list[str] | None, typer.Option(metavar="a=x,b=y", help="Also keep out of cells with these values.")
    ] = None,
    new_value: Annotated[
        list[str] | None,
        typer.Option(
            metavar="a=z", help="A new value that the bridge may use, in place of unused listed ones."
        ),
    ] = None,
    control: Annotated[
        bool, typer.Option("--control", help="Plan as many demos that only repeat the existing cells.")
    ] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Add the demos to the study's plan.")] = False,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take the latest accepted bridge out of the plan.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Plan the demos that weaken the shortcut most."""
    from robot_stack.analysis.audit import bridge_problem
    from robot_stack.analysis.audit.bridge_proposal import control_for, propose

    if withdraw:
        plans = any((task, nuisance, hold_out, new_value, control, apply)) or {budget, target_nmi} != {None}
        _withdraw(source, also_plans=plans, as_json=as_json)
        return
    if target_nmi is not None and not 0 <= target_nmi <= 1:
        raise InputError(f"--target-nmi {target_nmi} is out of range; give a number from 0 to 1.")
    patterns, values = ([Cell.parse(text) for text in texts or ()] for texts in (hold_out, new_value))
    study, problem = _problem(source, task or (), nuisance or (), patterns, values)
    if apply and study is None:
        raise InputError("--apply adds to a study's plan, and a table has none; leave it out.")
    if apply and control and study and study.spec.auto_bridge:
        raise InputError("The study's auto_bridge would bridge the control; take it out of study.yaml first.")

    proposal = propose(problem, budget, target_nmi)
    reached = None if target_nmi is None else proposal.reaches(target_nmi)
    proposal = control_for(proposal) if control else proposal
    applied = apply and reached is not False and proposal.size > 0
    if study:
        (bridge_problem.accept if applied else bridge_problem.check_layouts)(study, proposal)
    curve = [] if control else proposal.curve()
    if as_json:
        output.print_json(_as_json(proposal, curve) | {"reached": reached, "applied": applied})
    else:
        _print_proposal(proposal, curve, is_control=control)
        if budget is None and target_nmi is None and not control:
            _suggest_budget(proposal)
        if study and proposal.size and reached is not False:
            _print_new_instructions(study, proposal)
            added = f"Added to the plan. To undo that: {output.command('bridge', source, '--withdraw')}"
            print(added if applied else "Run this again with --apply to add them to the plan.")
    if reached is False:
        tried = problem.search_limit if budget is None else budget
        output.say(
            f"NMI {target_nmi:g} is out of reach with {tried:,} demos, "
            "so nothing was added. Raise the --budget, give a --new-value, or hold out fewer cells."
        )
        raise typer.Exit(1)


def _withdraw(source: Path, *, also_plans: bool, as_json: bool) -> None:
    from robot_stack.datasets import curation

    if also_plans:
        raise InputError("--withdraw plans nothing; give it alone, and plan the next bridge afterwards.")
    study = open_study(source)
    withdrawn = curation.withdraw_bridge(study)
    if as_json:
        output.print_json({"withdrawn": withdrawn.size})
        return
    when = f"{withdrawn.at.astimezone():%Y-%m-%d %H:%M}"
    print(f"Withdrew the bridge of {output.count(withdrawn.size, 'demo')}, from {when}.")
    print("Any demos that were recorded for it still count.")
    if getattr(study.design, "auto_bridge", None):
        print(f"`collect` will plan another, unless you take auto_bridge out of {study.paths.spec}.")


def _problem(
    source: Path, tasks: Sequence[str], nuisances: Sequence[str], hold_out: list[Cell], new_values: list[Cell]
) -> "tuple[Study | None, BridgeProblem]":
    from robot_stack.analysis.audit import bridge_problem
    from robot_stack.analysis.audit.source import is_table, of_table

    if is_table(source):
        table = of_table(source, tasks, nuisances)
        for note in table.notes:
            output.say(output.plain(note))
        return None, bridge_problem.of_table(table.demos, hold_out, new_values)
    if tasks or nuisances:
        raise InputError(
            "--task and --nuisance are for a table; a study's factors have their kinds in study.yaml."
        )
    study = open_study(source)
    return study, bridge_problem.of_study(study, hold_out, new_values)


def _suggest_budget(proposal: "BridgeProposal") -> None:
    from robot_stack.analysis.audit.bridge_proposal import propose

    if not proposal.size:
        if proposal.before.nmi > _NOTABLE_NMI:
            print("The groups are joined. For a lower NMI, give a --budget or a --target-nmi.")
    elif (best := propose(proposal.problem, proposal.size).after.nmi) < proposal.after.nmi - _NOTABLE_NMI:
        print(f"Spread over more cells, as many demos reach {best:.3f}: give --budget {proposal.size}.")


def _as_json(proposal: "BridgeProposal", curve: Sequence["PlanMetrics"]) -> dict[str, Any]:
    before, after = proposal.before, proposal.after
    return {
        "add": [{"factors": dict(cell), "count": count} for cell, count in proposal.add.items()],
        "nmi_before": before.nmi,
        "nmi_after": after.nmi,
        "components_before": before.components,
        "components_after": after.components,
        "weakest_link_after": after.weakest_link,
        "set_up_s": proposal.set_up_s,
        "cautions": proposal.cautions(),
        "curve": [asdict(each) for each in curve],
    }


def _print_proposal(proposal: "BridgeProposal", curve: Sequence["PlanMetrics"], *, is_control: bool) -> None:
    from robot_stack.design.bridge.space import STRONG_LINK

    before, after = proposal.before, proposal.after
    if proposal.size:
        rows = ((*cell.values(), count) for cell, count in proposal.add.items())
        output.print_table((*proposal.problem.demos.columns, "Add"), rows)
        what = output.count(proposal.size, "repeat" if is_control else "demo")
        print(f"\nWith {what}, the worst NMI goes from {before.nmi:.3f} to {after.nmi:.3f}.")
        _print_set_up(proposal)
    else:
        print(f"There is nothing to add: the worst NMI stays at {before.nmi:.3f}.")
    if after.components > 1:
        print(f"The demos would still fall into {after.components} separate groups.")
    elif after.weakest_link is not None and after.weakest_link < STRONG_LINK:
        print(f"The weakest link would be only {output.count(after.weakest_link, 'demo')}.")
    for caution in proposal.cautions():
        print(output.paragraph(f"Caution: {caution}"))
    if curve[1:]:
        print("\nWhat the demos buy:" if proposal.size else "\nWhat a larger --budget would buy:")
        output.print_table(("Demos", "NMI", "Components", "Link", ""), _curve_rows(curve, proposal.size))
        print()


def _print_set_up(proposal: "BridgeProposal") -> None:
    if any(proposal.problem.set_up.change_s.values()):
        print(f"They need {proposal.set_up_s / 60:.1f} min of changes to the set-up.")
    if proposal.saved_s:
        print(f"That is {proposal.saved_s / 60:.1f} min less than a bridge of nearly the same effect.")


def _print_new_instructions(study: "Study", proposal: "BridgeProposal") -> None:
    """Shows the instructions that are inferred for tasks that no demo has, so that they can be checked."""
    if not study.is_planned:
        spec = study.spec
        known = set(map(spec.task_name, spec.base_cells))
        for name, cell in {spec.task_name(cell): cell for cell in proposal.add}.items():
            if name not in known:
                print(f'The instruction for {name} is "{spec.task_for(cell).instructions[0]}".')


def _curve_rows(curve: Sequence["PlanMetrics"], size: int) -> list[tuple[object, ...]]:
    """A few evenly spaced points of the curve, plus the plan's size and where the components join."""
    spread = {round(step * (len(curve) - 1) / _CURVE_ROWS) for step in range(_CURVE_ROWS + 1)}
    joined = next((place for place, each in enumerate(curve) if each.components == curve[-1].components), 0)
    return [
        (
            each.demos,
            f"{each.nmi:.3f}",
            each.components,
            each.weakest_link or "",
            "this plan" * (each.demos == size > 0),
        )
        for place, each in enumerate(curve)
        if place in spread or place == joined or each.demos == size
    ]
