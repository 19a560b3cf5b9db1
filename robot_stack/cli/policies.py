"""The commands that train, serve, probe and evaluate a policy."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from robot_stack.cli import options, output
from robot_stack.cli.options import open_study
from robot_stack.cli.results import print_assessment
from robot_stack.core import extras
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.policies.kinds import KINDS, find_kind

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000


Tokenizer = Annotated[
    Path | None, typer.Option(metavar="FILE", help="PaliGemma's SentencePiece model, for pi0 and pi05.")
]


Policies = Annotated[
    list[str],
    typer.Option(metavar="NAME[=URL]", help="A checkpoint of the study, or a policy server. Repeatable."),
]


def train(
    folder: options.StudyFolder,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Saves to DIR/checkpoints/NAME.")],
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=options.MAX_SEED, metavar="N", help="The default is the study's seed."),
    ] = None,
    steps: options.Steps = None,
    blind: Annotated[bool, typer.Option("--blind", help="Train without images, as a control.")] = False,
    policy: Annotated[str, typer.Option(metavar="|".join(KINDS), help="Which kind of policy.")] = "small",
    base: Annotated[
        str | None,
        typer.Option(metavar="NAME|DIR|tiny", help="The pi0 or pi05 to start from: a hub name or a folder."),
    ] = None,
    tokenizer: Tokenizer = None,
    micro_batch: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Accumulate gradients over N examples at a time, to save memory."
        ),
    ] = None,
    originals: Annotated[bool, typer.Option("--originals", help="Leave out augmented demos.")] = False,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Train on this model's frozen features, such as CLIP's."),
    ] = None,
    describe: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Describes one value of a nuisance. Repeatable.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(metavar="X", help="The strength of --describe.")] = None,
    vary: Annotated[
        str | None,
        typer.Option(metavar="FACTOR", help="Vary this nuisance in the features. It needs a bridge."),
    ] = None,
    jobs: options.Jobs = None,
    ray: options.Ray = None,
) -> None:
    """Train a policy on the study's demos."""
    from robot_stack.cli.episode_output import caution_about_doubts
    from robot_stack.design.tasks.pick_and_place import PickAndPlace
    from robot_stack.policies.protocol import TrainOptions
    from robot_stack.policies.training_set import trainable

    kind, study = find_kind(policy, "--policy"), open_study(folder)
    seed = study.design.seed if seed is None else seed
    given = TrainOptions(
        seed,
        steps,
        blind or None,
        base,
        tokenizer,
        encoder,
        describe or None,
        alpha,
        jobs,
        ray,
        micro_batch,
        vary,
    )
    for flag, value in vars(given).items():
        if value is not None and flag not in ("seed", "steps", *kind.train_flags):
            raise InputError(f"--{flag.replace('_', '-')} does not apply to --policy {policy}; leave it out.")
    extras.require(*kind.extras)
    trainer = kind.trainer(given, output.say)
    entries = study.store.originals() if originals else study.store.kept()
    episodes = trainable(study.store, name, list(map(study.store.open_entry, entries)))
    caution_about_doubts(study.store, [each.info.id for each in episodes])
    with output.stage(f"Train {name}") as listener:
        used = set(trainer(study, name, episodes, listener).episodes)
    episodes = [each for each in episodes if each.info.id in used]
    augmented = sum(each.info.derivation is not None for each in episodes)
    share = f", {augmented} of them augmented" * bool(augmented)
    print(f"Wrote {study.paths.checkpoint(name)}, trained on {len(episodes)} demos{share}.")
    rig = "sim" if isinstance(study.design, PickAndPlace) else "RIG"  # The simulator judges no other task.
    print(f"Try it: {output.command('evaluate', folder, '--rig', rig, '--policy', name)}")


def serve(
    checkpoint: Annotated[
        str,
        typer.Argument(
            metavar="CHECKPOINT", help="A folder from `train`, LeRobot or openpi, or a URL to --check."
        ),
    ],
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = DEFAULT_HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="0 picks a free one.")
    ] = DEFAULT_PORT,
    manifest: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For another trainer's checkpoint: its export's, or a draft."),
    ] = None,
    tokenizer: Tokenizer = None,
    api_key: Annotated[
        str | None, typer.Option(metavar="KEY", envvar="ROBOT_STACK_API_KEY", help="Clients must send this.")
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Evaluate open-loop on this study, and exit.")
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
    from robot_stack.workflows.serving_check import check_serving

    study = open_study(folder)
    with output.stage("Check") as listener:
        result, plot = check_serving(study, source, manifest, tokenizer, listener)
    output.print_table(
        ("Column", "Mean error", "If it held still", "Range / demos' range"),
        (
            (name, f"{error:.1f} {unit}", f"{still:.1f} {unit}", f"{scale:.2f}")
            for (name, unit, error, still), scale in zip(result.rows(), result.scales, strict=True)
        ),
    )
    print(f"\nOver {result.chunks} chunks of {result.demos} demos. Plot: {plot}")
    if result.suspect_columns:
        raise RobotStackError(
            f"In {', '.join(result.suspect_columns)} the policy has the wrong range, or is worse than "
            "holding still; check its statistics, gripper scale and training before the arm moves."
        )


def probe(
    folder: options.StudyFolder,
    policy: Policies,
    manifest: options.Manifests = None,
    as_json: options.Json = False,
) -> None:
    """Screen policies for shortcuts on recorded demos, with no robot."""
    from robot_stack.analysis.report.probe import probe_cautions, probe_json
    from robot_stack.workflows.probing import probe_policies

    study = open_study(folder)
    plan, results, chart = probe_policies(study, policy, manifest or (), output.stage)
    if as_json:
        output.print_json(probe_json(plan, results) | {"chart": chart and str(chart)})
        return
    output.print_table(
        ("Policy", "Figure", "Path moved by", "Noise"),
        (
            (
                name,
                "none" if result.figure is None else f"{result.figure:.2f}",
                ", ".join(f"{factor} {effect:.0f} mm" for factor, effect in result.effects_mm.items()),
                f"{result.noise_floor_mm:.0f} mm",
            )
            for name, result in results.items()
        ),
    )
    print("\nThe figure is 0 if only the instruction moves the gripper's path, and 1 if only the view does.")
    notes = [
        f"{name}: Other words for the same task move the path by {result.rephrasing_mm:.0f} mm."
        for name, result in results.items()
        if result.rephrasing_mm is not None
    ]
    notes += [f"{name}: {result.note}" for name, result in results.items() if result.note]
    for line in (*notes, *(f"Caution: {caution}" for caution in probe_cautions(plan, results))):
        print(output.paragraph(line))
    print(f"\nFrom {output.count(len(plan.cases), 'demo')}. Chart: {chart or 'it could not be written'}")


def evaluate(
    folder: options.StudyFolder,
    rig: options.Rig,
    policy: Policies,
    manifest: options.Manifests = None,
    host: options.ConsoleHost = None,
    port: options.ConsolePort = None,
    no_console: options.NoConsole = False,
) -> None:
    """Run in-distribution and OOD trials. Run it again to resume."""
    from robot_stack.analysis.metrics.assessment import Assessment
    from robot_stack.cli.kept_console import kept_console
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.runtime.launch.planning import plan_console
    from robot_stack.workflows import sessions

    study = open_study(folder)
    rig_spec = load_rig(rig, study.design.camera_names)
    console = plan_console(host, port, wanted=not no_console)
    with kept_console() as kept:
        with output.stage("Evaluate", records=True) as listener:
            sessions.evaluate(study, rig_spec, policy, manifest or (), listener, console, kept)
        print_assessment(Assessment.of_study(study))
        print(f"For videos, paths and tables: {output.command('report', folder)}")
