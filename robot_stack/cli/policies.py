"""The commands that train, serve and try a policy."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from robot_stack.cli.options import (
    MAX_SEED,
    ConsoleHost,
    ConsolePort,
    Jobs,
    Manifests,
    NoConsole,
    Ray,
    Rig,
    Steps,
    StudyFolder,
)
from robot_stack.core.errors import InputError, RobotStackError, unknown

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000

_KINDS = ("small", "pi0")

Tokenizer = Annotated[
    Path | None, typer.Option(metavar="FILE", help="PaliGemma's SentencePiece model, for pi0.")
]


def train(
    folder: StudyFolder,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Saves to DIR/checkpoints/NAME.")],
    seed: Annotated[
        int | None, typer.Option(min=0, max=MAX_SEED, metavar="N", help="In place of the study's seed.")
    ] = None,
    steps: Steps = None,
    blind: Annotated[bool, typer.Option("--blind", help="Train without images, as a control.")] = False,
    policy: Annotated[str, typer.Option(metavar="small|pi0", help="Which kind of policy.")] = "small",
    base: Annotated[
        str | None,
        typer.Option(metavar="NAME|DIR|tiny", help="The pi0 to start from: a hub name or a folder."),
    ] = None,
    tokenizer: Tokenizer = None,
    originals: Annotated[bool, typer.Option("--originals", help="Leave out what `augment` made.")] = False,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="Learn from this model's frozen features: SigLIP, say.")
    ] = None,
    describe: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="One variant of a bias, to augment by. Repeatable."),
    ] = None,
    alpha: Annotated[
        float | None, typer.Option(metavar="X", help="How strongly to augment by those.")
    ] = None,
    jobs: Jobs = None,
    ray: Ray = None,
) -> None:
    """Train a policy on the study's demos."""
    from robot_stack.cli import output
    from robot_stack.core import extras
    from robot_stack.core.workers import Workers
    from robot_stack.datasets.study import Study
    from robot_stack.policies.pi0.train_config import Pi0TrainConfig
    from robot_stack.policies.small.train_config import TrainConfig
    from robot_stack.policies.training_set import trainable

    if policy not in _KINDS:
        raise InputError(f"--policy: {unknown('kind', policy, _KINDS)}")
    if blind if policy == "pi0" else base or tokenizer:
        raise InputError(
            "--blind is for the small policy, and --base and --tokenizer for pi0; leave one out."
        )
    if encoder is None and (describe or any(each is not None for each in (alpha, jobs, ray))):
        raise InputError("--describe, --alpha, --jobs and --ray are for frozen features; add --encoder.")
    if encoder is not None and (blind or policy == "pi0"):
        raise InputError("--encoder is for a small policy that sees; leave it out, or --blind and --policy.")
    study = Study.open(folder)
    extras.require("pi0" if policy == "pi0" else "policy" if encoder is None else "features")
    seed = study.design.seed if seed is None else seed
    recipe = TrainConfig.with_steps(steps, seed=seed, blind=blind)
    recipe = recipe if encoder is None else recipe.on_features(encoder, describe or (), alpha)
    episodes = trainable(
        study,
        name,
        list(map(study.store.open_entry, study.store.originals() if originals else study.store.kept())),
    )
    with Workers.of(jobs, ray) as workers, output.stage(f"Train {name}") as listener:
        if policy == "pi0":
            from robot_stack.policies.pi0.training import train_pi0

            train_pi0(
                study, name, Pi0TrainConfig.of(base, seed, steps), tokenizer, episodes, listener, output.say
            )
        else:
            from robot_stack.policies.small import training

            training.train(study, name, recipe, episodes, listener, workers)
    made = sum(each.info.derivation is not None for each in episodes)
    share = f", {made} of them augmented" * bool(made)
    print(f"Wrote {study.paths.checkpoint(name)}, trained on {len(episodes)} demos{share}.")
    print(f"Try it: {output.command('evaluate', folder, '--rig', 'sim', '--policy', name)}")


def serve(
    checkpoint: Annotated[
        str,
        typer.Argument(
            metavar="CHECKPOINT",
            help="A folder from `train` or from openpi. With --check, also a server's URL.",
        ),
    ],
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = DEFAULT_HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="0 picks a free one.")
    ] = DEFAULT_PORT,
    manifest: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For openpi's checkpoint: the one that `export` wrote."),
    ] = None,
    tokenizer: Tokenizer = None,
    api_key: Annotated[
        str | None, typer.Option(metavar="KEY", envvar="ROBOT_STACK_API_KEY", help="Clients must send this.")
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Compare its actions with this study's demos, and end.")
    ] = None,
) -> None:
    """Serve a checkpoint over openpi's protocol, until Ctrl-C."""
    from robot_stack.core.parent_process import stop_with_parent
    from robot_stack.policies.loading import load_policy
    from robot_stack.policies.serving.server import serving

    if check is not None:
        os.environ.update({"ROBOT_STACK_API_KEY": api_key} if api_key else {})
        _check(checkpoint, manifest, tokenizer, check)
        return
    with suppress(KeyboardInterrupt):
        stop_with_parent()
        with serving(load_policy(Path(checkpoint), manifest, tokenizer), host, port, api_key) as url:
            print(f"Serving {checkpoint} at {url}", flush=True)
            try:
                while True:
                    time.sleep(1)
            finally:  # `ros2 launch` repeats the terminal's Ctrl-C.
                signal.signal(signal.SIGINT, signal.SIG_IGN)


def _check(source: str, manifest: Path | None, tokenizer: Path | None, folder: Path) -> None:
    from robot_stack.cli import output
    from robot_stack.datasets.study import Study
    from robot_stack.workflows.serving_check import check_serving

    study = Study.open(folder)
    with output.stage("Check") as listener:
        found, plot = check_serving(study, source, manifest, tokenizer, listener)
    output.print_table(
        ("Column", "Mean error", "If it held still", "Range, to the demos'"),
        (
            (name, f"{error:.1f} {unit}", f"{still:.1f} {unit}", f"{scale:.2f}")
            for (name, unit, error, still), scale in zip(found.rows(), found.scales, strict=True)
        ),
    )
    print(f"\nOver {found.chunks} chunks of {found.demos} demos. Plot: {plot}")
    if found.suspects:
        raise RobotStackError(
            f"In {', '.join(found.suspects)} the policy has the wrong range, or is worse than holding still; "
            "check its statistics, gripper scale and training before the arm moves."
        )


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
    manifest: Manifests = None,
    host: ConsoleHost = None,
    port: ConsolePort = None,
    no_console: NoConsole = False,
) -> None:
    """Run in-distribution and OOD trials. Run it again to resume."""
    from robot_stack.analysis.metrics.assessment import Assessment
    from robot_stack.cli import output
    from robot_stack.datasets.study import Study
    from robot_stack.robot.config.loading import load_rig
    from robot_stack.runtime.launch.planning import plan_console
    from robot_stack.workflows import sessions

    study, rig_spec = Study.open(folder), load_rig(rig)
    console = plan_console(host, port, wanted=not no_console)
    with output.stage("Evaluate", records=True) as listener:
        sessions.evaluate(study, rig_spec, policy, manifest or (), listener, console)
    from robot_stack.cli.results import print_assessment

    print_assessment(Assessment.of_study(study))
    print(f"For videos, paths and tables: {output.command('report', folder)}")
