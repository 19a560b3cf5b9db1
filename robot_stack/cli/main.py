"""The command's entry point. Each command imports what it needs when it runs, so that help is quick."""

import io
import signal
import sys
from typing import Annotated

import typer

from robot_stack import __version__
from robot_stack.cli import (
    archive,
    audit,
    augment,
    bridge,
    calibrate,
    episodes,
    export,
    imports,
    launch,
    manifest,
    policies,
    reproduce,
    results,
    rigs,
    scoring,
    studies,
)
from robot_stack.core.errors import InputError, RobotStackError

app = typer.Typer(
    name="robot-stack",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for _command in (
    results.demo,
    studies.init,
    studies.plan,
    studies.collect,
    studies.console,
    episodes.verify,
    archive.archive,
    audit.audit,
    audit.audit_datasets,
    bridge.bridge,
    export.export,
    policies.train,
    policies.serve,
    manifest.manifest,
    policies.probe,
    policies.evaluate,
    studies.correct,
    scoring.power,
    scoring.mark,
    scoring.score,
    results.report,
    reproduce.reproduce,
    rigs.doctor,
    rigs.check_arm,
    rigs.replay,
    rigs.urdf,
):
    app.command()(_command)
app.command("import")(imports.import_)
app.add_typer(episodes.app, name="episodes")
app.add_typer(augment.app, name="augment")
app.add_typer(calibrate.app, name="calibrate")
app.command("_graph", hidden=True)(launch.graph)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"robot-stack {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find, weaken and measure shortcut learning on an AgileX PIPER arm. Start with `demo`."""


def _check_arguments() -> None:
    for argument in sys.argv[1:]:
        if any("\ud800" <= letter <= "\udfff" for letter in argument):  # How Python keeps undecodable bytes.
            raise InputError(f"The argument {argument!a} is not valid text; use a name in UTF-8.")


def main() -> None:
    # Each of these ends the command as Ctrl-C does, which stops its nodes too.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not fail to print in a narrow locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _check_arguments()
        app(prog_name="robot-stack")
    except (RobotStackError, OSError) as error:
        from robot_stack.runtime.launch.events import report_failure

        sys.exit(report_failure(error))
