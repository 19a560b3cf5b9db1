"""The commands that train, serve and try a policy."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from robot_stack.cli.options import MAX_SEED, Rig, Steps, StudyFolder

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000


def train(
    folder: StudyFolder,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Saves to DIR/checkpoints/NAME.")],
    seed: Annotated[
        int | None, typer.Option(min=0, max=MAX_SEED, metavar="N", help="In place of the study's seed.")
    ] = None,
    steps: Steps = None,
    blind: Annotated[bool, typer.Option("--blind", help="Train without images, as a control.")] = False,
) -> None:
    """Train the small policy on the study's demos."""
    from robot_stack.cli import output
    from robot_stack.core import extras
    from robot_stack.data.study import Study
    from robot_stack.policy.recipe import Recipe

    study = Study.open(folder)
    checkpoint = study.checkpoint_dir(name)
    extras.require("policy")
    recipe = Recipe.with_steps(steps, seed=study.spec.seed if seed is None else seed, blind=blind)
    with output.stage(f"Train {name}") as listener:
        from robot_stack.policy import training

        manifest = training.train(study, name, recipe, study.episodes(), listener)
    print(f"Wrote {checkpoint}, trained on {len(manifest.episodes)} demos.")
    print(f"Try it: {output.command('evaluate', folder, '--rig', 'sim', '--policy', name)}")


def serve(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="A folder that `train` made.")],
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = DEFAULT_HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="0 picks a free one.")
    ] = DEFAULT_PORT,
) -> None:
    """Serve a checkpoint over openpi's protocol, until Ctrl-C."""
    from robot_stack.core import extras
    from robot_stack.core.lifetime import stop_with_parent
    from robot_stack.data.manifest import read_checkpoint_manifest
    from robot_stack.policy.server import serving

    with suppress(KeyboardInterrupt):
        stop_with_parent()
        read_checkpoint_manifest(checkpoint)  # A wrong path should not have to wait for torch to load.
        extras.require("policy")
        from robot_stack.policy.checkpoint import load_checkpoint

        with serving(load_checkpoint(checkpoint), host, port) as url:
            print(f"Serving {checkpoint} at {url}", flush=True)
            try:
                while True:
                    time.sleep(1)
            finally:  # `ros2 launch` repeats the terminal's Ctrl-C.
                signal.signal(signal.SIGINT, signal.SIG_IGN)


def evaluate(
    folder: StudyFolder,
    rig: Rig,
    policy: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=URL",
            help="A server to try. A bare NAME serves that checkpoint of the study. Repeatable.",
        ),
    ],
    manifest: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="For a server that sends none. Repeatable.")
    ] = None,
) -> None:
    """Run in-distribution and OOD trials. Run it again to resume."""
    from robot_stack.cli import output
    from robot_stack.data.study import Study
    from robot_stack.evaluate.fairness import caveats
    from robot_stack.evaluate.results import by_policy, policy_result
    from robot_stack.robot.loading import load_rig
    from robot_stack.workflows import sessions

    study, rig_spec = Study.open(folder), load_rig(rig)
    with output.stage("Evaluate") as listener:
        sessions.evaluate(study, rig_spec, policy, manifest or (), listener)
    trials = by_policy(study.trials())
    output.print_results({name: policy_result(each) for name, each in trials.items()}, caveats(study, trials))
    print(f"\nFor paths and pictures: {output.command('report', folder)}")
