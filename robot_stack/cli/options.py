"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from robot_stack.datasets.study import Study

MAX_SEED = 2**32 - 1

StudyFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]
StudyOrTable = Annotated[
    Path, typer.Argument(metavar="SOURCE", help="A study's folder, or a table with a row for each episode.")
]
Tasks = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column that should change what the arm does. Repeatable."),
]
Nuisances = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column that should not change what the arm does. Repeatable."),
]
_RIG = typer.Option(metavar="sim|emulated|FILE", help="The simulator, emulated devices, or a rig file.")
Rig = Annotated[str, _RIG]
OptionalRig = Annotated[str | None, _RIG]
Manifests = Annotated[
    list[str] | None, typer.Option(metavar="NAME=FILE", help="For a server that sends none. Repeatable.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Steps = Annotated[
    int | None,
    typer.Option(min=10, max=10**7, metavar="N", help="Training steps, in place of the policy's default."),
]
ConsoleHost = Annotated[
    str | None, typer.Option(metavar="H", help="The console's address. All but 127.0.0.1 need a token.")
]
ConsolePort = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="P", help="The console's port. Default: 8765, or a free one."),
]
NoConsole = Annotated[bool, typer.Option("--no-console", help="Do not serve the console.")]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=256, metavar="N", help="Processes. Default: one per core, up to 8.")
]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on the Ray cluster at HOST:PORT.")]


def open_study(folder: Path) -> "Study":
    """Opens a command's study. Its libraries are imported only now, so that --help stays quick."""
    from robot_stack.datasets.study import Study

    return Study.open(folder)
