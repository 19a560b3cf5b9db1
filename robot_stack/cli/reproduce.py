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
            metavar="NAME",
            help="bridge, bridge-size, objects, sweeps, fragmentation, families, language or objectnav.",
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
    from robot_stack.core.workers import Workers
    from robot_stack.workflows.reproductions import catalogue
    from robot_stack.workflows.reproductions.request import Request

    with Workers.of(jobs, ray, out) as workers:
        written = catalogue.reproduce(
            Request(name, out, sorted(set(seed or _SEEDS)), steps, workers, output.stage)
        )
    if as_json:
        output.print_json(written.content)
        return
    for table in written.tables:
        print(table.title)
        output.print_table(table.headings, table.rows)
        print(f"{table.note}\n" * bool(table.note))
    print(f"The table is {out / name}.md, and the plot {out / name}.png.")
