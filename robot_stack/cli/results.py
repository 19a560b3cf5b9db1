"""The commands that end in a report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli.options import MAX_SEED, Json, Source, Steps

if TYPE_CHECKING:
    from robot_stack.report.writer import Report


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the study goes.")] = Path("demo-study"),
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=MAX_SEED, metavar="N", help="Seeds a new study. The default is 0."),
    ] = None,
    steps: Steps = None,
) -> None:
    """Run the whole loop on the simulated arm. Run it again to resume."""
    from robot_stack.cli import output
    from robot_stack.workflows.demo import run_demo

    _show(run_demo(out, seed, steps, output.stage, output.say))


def report(source: Source, as_json: Json = False) -> None:
    """Write the study's HTML report, and show its figures."""
    from robot_stack.cli import output
    from robot_stack.data.study import Study

    study = Study.open(source)
    from robot_stack.report.writer import write_report

    written = write_report(study)
    if as_json:
        output.print_json(written.as_json())
    else:
        _show(written)


def _show(written: "Report") -> None:
    from robot_stack.cli import output

    if written.policies:
        output.print_results(written.policies, written.caveats)
        print("\nBrackets after a success rate hold its 95% interval.")
    else:
        print("There are no trials yet, so the report shows only the study's coverage.")
    print(f"Report: {written.page}")
