"""The command that runs one of the papers' studies on the simulator."""

from pathlib import Path
from typing import Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import MAX_SEED, Jobs, Json, Ray, Steps

_DEFAULT_OUT = Path("reproductions")
_SEEDS = (0, 1, 2)


def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="bridge, bridge-size, objects, sweeps, fragmentation, families or language."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Studies in one folder share their work.")
    ] = _DEFAULT_OUT,
    seed: Annotated[
        list[int] | None,
        typer.Option(min=0, max=MAX_SEED, metavar="N", help="Repeatable. The default is 0, 1 and 2."),
    ] = None,
    steps: Steps = None,
    jobs: Jobs = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Test one of the papers' claims on the simulator. Run it again to resume."""
    from robot_stack.analysis.report.reproduction import tables_of, write_reproduction
    from robot_stack.core.workers import Workers
    from robot_stack.workflows.reproductions.catalogue import reproduction_named
    from robot_stack.workflows.reproductions.results import sections_of
    from robot_stack.workflows.reproductions.runner import run

    reproduction, seeds = reproduction_named(name, steps), sorted(set(seed or _SEEDS))
    with Workers.of(jobs, ray, out) as workers:
        run(reproduction, out, seeds, workers, output.stage)
    sections = sections_of(reproduction, out, seeds)
    content = write_reproduction(out, name, seeds, sections)
    if as_json:
        output.print_json(content)
        return
    for table in tables_of(sections):
        print(table.title)
        output.print_table(table.headings, table.rows)
        print(f"{table.note}\n" * bool(table.note))
    print(f"The table is {out / name}.md, and the plot {out / name}.png.")
