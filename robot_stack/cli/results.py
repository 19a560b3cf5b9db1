"""The commands that write a report: `demo` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import MAX_SEED, Json, Steps, open_study
from robot_stack.core.errors import InputError

if TYPE_CHECKING:
    from robot_stack.analysis.metrics.assessment import Assessment
    from robot_stack.analysis.metrics.results import TrialSummary


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the study goes.")] = Path("demo-study"),
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=MAX_SEED, metavar="N", help="Seeds a new study. The default is 0."),
    ] = None,
    steps: Steps = None,
) -> None:
    """Run the whole loop on the simulated arm. Run it again to resume."""
    from robot_stack.workflows.demo import ANIMATION_FILE, run_demo

    written = run_demo(out, seed, steps, output.stage, output.narrate)
    output.say("")
    _show_demo_results(written.assessment)
    if (animation := written.page.with_name(ANIMATION_FILE)).exists():
        print(f"Before and after: {animation}")
    print(f"Report: {written.page}")


def _show_demo_results(assessment: "Assessment") -> None:
    """The three figures that tell the story. The report has their intervals and the tests."""

    def share(summary: "TrialSummary") -> str:
        return f"{summary.successes} of {summary.n}"

    def degree(summary: "TrialSummary") -> str:
        return "n/a" if summary.shortcut is None else f"{summary.shortcut:.2f}"

    output.print_table(
        ("Policy", "Success, as trained", "Success, OOD", "Shortcut degree"),
        (
            (name, share(each.in_distribution), share(each.ood), degree(each.ood))
            for name, each in assessment.policies.items()
        ),
    )
    note = "A shortcut degree of 1 means that the camera chose the object, and 0 that the instruction did."
    for line in (note, *(f"Caution: {caveat}" for caveat in assessment.caveats)):
        print(output.paragraph(line))
    print()


def report(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A study's folder, or a table of trials.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the files go. A study's go to its reports/.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=HEADING", help="A table's own heading, as in policy=model. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the trials' results, and write them as a page and as tables."""
    from robot_stack.analysis.audit.source import is_table
    from robot_stack.analysis.metrics.assessment import Assessment

    if is_table(source):
        assessment, page = Assessment.of_table(source, column or ()), None
        if out:
            from robot_stack.analysis.report.writer import write_table_report

            if source.resolve().parent == out.resolve() and source.name in ("trials.csv", "results.csv"):
                raise InputError(f"The report's {source.name} would replace yours; choose another --out.")
            page = write_table_report(assessment, source.name, out).page
    elif column:
        raise InputError(f"--column is for a table, and {source} is a folder; leave it out.")
    else:
        study = open_study(source)
        from robot_stack.analysis.report.writer import write_report

        with output.stage("Report") as listener:
            written = write_report(study, out, listener)
        assessment, page = written.assessment, written.page
    if as_json:
        output.print_json(assessment.as_json())
    else:
        _show(assessment, page)


def print_assessment(assessment: "Assessment") -> None:
    from robot_stack.analysis.report.tables import tables_of

    for table in tables_of(assessment).values():
        if table.name in ("results", "comparisons", "held_out_instructions", "agreement"):
            output.print_table(table.headings, table.rows)
            print(output.paragraph(table.note), end="\n\n")
    for caveat in assessment.caveats:
        print(output.paragraph(f"Caution: {caveat}"))


def _show(assessment: "Assessment", page: Path | None) -> None:
    print_assessment(assessment)
    if not assessment.rows:
        print("There are no trials that count yet.")
    print(f"Report: {page}" if page else "For a page, and tables for a paper, give --out DIR.")
