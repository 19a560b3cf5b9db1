"""Runs the whole loop on the simulator. Each step reads its progress from disk, so a second run resumes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from robot_stack.analysis.audit import bridge_problem
from robot_stack.analysis.audit.bridge_proposal import propose
from robot_stack.analysis.audit.source import Source
from robot_stack.analysis.audit.summary import Audit
from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically
from robot_stack.core.progress import Listener, ignore
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import read_checkpoint_manifest
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.design.columns import TagColumns
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.keypose.config import KeyposeConfig
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.policies.train_config import BaseTrainConfig
from robot_stack.workflows.sessions import collect, evaluate

if TYPE_CHECKING:
    from robot_stack.analysis.report.writer import Report

OpenProgress = Callable[[str], AbstractContextManager[Listener]]
"""Opens a progress bar with the given title."""

ANIMATION_FILE = "demo.gif"
_MARKER_FILE = ".demo"
"""Marks a study as the demo's own. It holds the last `--steps` that was given before a policy was trained."""


@dataclass(frozen=True)
class _Training:
    root: Path
    name: str
    config: BaseTrainConfig
    demos: Sequence[EpisodeFile]


def run_demo(
    out: Path, seed: int | None, steps: int | None, progress: OpenProgress, say: Callable[[str], None]
) -> "Report":
    extras.require("ros", "sim", "policy")
    study = _open_or_create(out, seed)
    _mark_as_demo(study)
    with study.paths.lock("demo"):
        _run_stages(study, _resumed_config(study, steps), progress, say)
        with progress("Write the report") as listener:
            return _write_report(study, listener)


def _run_stages(
    study: Study, config: BaseTrainConfig, progress: OpenProgress, say: Callable[[str], None]
) -> None:
    """The nodes take turns, which leaves a core idle. A worker trains on it meanwhile."""
    base = study.spec.base_cells

    def record(title: str, count: int | None) -> None:
        with progress(title) as listener:
            collect(study, SIM_RIG, auto=True, count=count, listener=listener)

    def start_training(name: str, *, base_only: bool, blind: bool = False) -> Callable[[], None]:
        if study.paths.checkpoint(name).exists():
            return lambda: None
        demos = [
            each for each in study.store.demos() if not base_only or study.design.cell(each.info.tags) in base
        ]
        return trainer.start(
            _train, _Training(study.root, name, config.model_copy(update={"blind": blind}), demos)
        )

    def run_trials(title: str, *names: str) -> None:
        with progress(title) as listener:
            evaluate(study, SIM_RIG, names, listener=listener)

    say(f"1. A simulated arm records {sum(base.values())} demos. Each object is filmed by one camera only.")
    record("Collect", sum(base.values()))
    with Workers() as trainer:
        await_baseline = start_training("baseline", base_only=True)
        await_blind = start_training("blind", base_only=True, blind=True)
        say("\n2. The audit finds the shortcut, and plans a bridge: extra demos that weaken it.")
        _audit(study, say)
        if study.plan().wanted == base:
            _schedule_bridge(study, say)
        record("Collect the bridge", None)
        await_bridge = start_training("bridge", base_only=False)

        say("\n3. `baseline` learns from the first demos alone. Half of its trials swap the cameras (OOD).")
        with progress("Finish training"):
            await_baseline()
        run_trials("Evaluate baseline", "baseline")

        say("\n4. `bridge` learns from all the demos. `blind` is a control that sees no images.")
        with progress("Finish training"):
            await_blind()
            await_bridge()
    run_trials("Evaluate bridge and blind", "bridge", "blind")  # The worker's memory is free for two servers.


def _train(job: _Training) -> None:
    job.config.train(Study.open(job.root), job.name, job.demos, ignore)


def _audit(study: Study, say: Callable[[str], None]) -> None:
    spec, recorded = study.spec, study.plan().recorded
    base = {cell: recorded.get(cell, 0) for cell in spec.base_cells}
    demos = TagColumns.counted(base, spec.names("task"), spec.names("nuisance"))
    for finding in Audit.of(Source(demos, "recorded", camera_factor=spec.camera_factor)).findings:
        say(f"Audit: {finding.text}")


def _schedule_bridge(study: Study, say: Callable[[str], None]) -> None:
    proposal = propose(bridge_problem.of_study(study))
    bridge_problem.accept(study, proposal)
    cells = "; ".join(f"{count} of {cell}" for cell, count in proposal.add.items()) or "nothing"
    say(
        f"Bridge: {cells}. The normalised mutual information of the object and the camera goes from "
        f"{proposal.before.nmi:.2f} to {proposal.after.nmi:.2f}."
    )


def _write_report(study: Study, listener: Listener) -> "Report":
    # These are imported late, so that the charts and the renderer take no memory while the nodes run.
    from robot_stack.analysis.report.animation import before_and_after
    from robot_stack.analysis.report.writer import write_report

    report = write_report(study, listener=listener)
    titles = {"baseline": "Before the bridge", "bridge": "After the bridge"}
    if animation := before_and_after(report.assessment, titles):
        write_atomically(report.page.with_name(ANIMATION_FILE), animation)
    return report


def _open_or_create(out: Path, seed: int | None) -> Study:
    if not (out / SPEC_FILE).exists():
        return Study.create(out, "viewpoint-spread", seed or 0)
    study = Study.open(out)
    if seed not in (None, study.spec.seed):
        raise InputError(
            f"{out} holds a study with seed {study.spec.seed}; choose another --out for seed {seed}."
        )
    return study


def _mark_as_demo(study: Study) -> None:
    """Refuses a study that has the user's own recordings, so that scripted demos never mix with them."""
    marker = study.root / _MARKER_FILE
    if not marker.exists() and (study.store.demos() or study.store.trials()):
        raise InputError(f"{study.root} holds recordings that the demo did not make; choose another --out.")
    marker.touch()


def _resumed_config(study: Study, steps: int | None) -> BaseTrainConfig:
    """Returns the baseline's config if one is trained already, so that all policies are trained alike."""
    baseline = study.paths.checkpoint("baseline")
    if not baseline.exists():
        return KeyposeConfig(seed=study.spec.seed, steps=_remembered(study, steps) or KeyposeConfig().steps)
    is_small = read_checkpoint_manifest(baseline).kind == TrainConfig.kind  # The first release began it.
    train_config = (TrainConfig if is_small else KeyposeConfig).of_checkpoint(baseline)
    if steps not in (None, train_config.steps):
        raise InputError(
            f"{baseline} was trained for {train_config.steps} steps; drop --steps, or choose another --out."
        )
    return train_config


def _remembered(study: Study, steps: int | None) -> int | None:
    """Keeps `--steps` for a run that resumes before any checkpoint can tell it."""
    marker = study.root / _MARKER_FILE
    if steps is not None:
        write_atomically(marker, b"%d" % steps)
    stored = marker.read_bytes()
    return int(stored) if stored.isdigit() else None
