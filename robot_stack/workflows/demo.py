"""Runs the whole loop on the simulator. Each step reads its progress from disk, so a second run resumes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from robot_stack.analysis.audit import bridge_problem
from robot_stack.analysis.audit.bridge_proposal import propose
from robot_stack.analysis.audit.source import Source
from robot_stack.analysis.audit.summary import Audit
from robot_stack.analysis.report.writer import Report, write_report
from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener
from robot_stack.datasets.manifest import read_checkpoint_manifest
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.design.columns import TagColumns
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.keypose.config import KeyposeConfig
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.policies.train_config import BaseTrainConfig
from robot_stack.workflows.sessions import collect, evaluate

OpenProgress = Callable[[str], AbstractContextManager[Listener]]
"""Opens a progress bar with the given title."""


def run_demo(
    out: Path, seed: int | None, steps: int | None, progress: OpenProgress, say: Callable[[str], None]
) -> Report:
    extras.require("ros", "sim", "policy")
    study = _open_or_create(out, seed)
    _mark_as_demo(study)
    with study.paths.lock("demo"):
        _run_stages(study, _resumed_config(study, steps), progress, say)
        with progress("Write the report") as listener:
            return write_report(study, listener=listener)


def _run_stages(
    study: Study, config: BaseTrainConfig, progress: OpenProgress, say: Callable[[str], None]
) -> None:
    base = study.spec.base_cells

    def record(title: str, count: int | None) -> None:
        with progress(title) as listener:
            collect(study, SIM_RIG, auto=True, count=count, listener=listener)

    def train(name: str, *, base_only: bool, blind: bool = False) -> None:
        with progress(f"Train {name}") as listener:
            if not study.paths.checkpoint(name).exists():
                demos = study.store.demos()
                chosen = [
                    each for each in demos if not base_only or study.design.cell(each.info.tags) in base
                ]
                config.model_copy(update={"blind": blind}).train(study, name, chosen, listener)

    def run_trials(*names: str) -> None:
        with progress(f"Evaluate {' and '.join(names)}") as listener:
            evaluate(study, SIM_RIG, names, listener=listener)

    record("Collect the confounded demos", sum(base.values()))
    _audit(study, say)
    train("baseline", base_only=True)
    train("blind", base_only=True, blind=True)
    run_trials("baseline", "blind")

    if study.plan().wanted == base:
        _schedule_bridge(study, say)
    record("Collect the bridge", None)
    train("bridge", base_only=False)
    run_trials("bridge")


def _audit(study: Study, say: Callable[[str], None]) -> None:
    spec, recorded = study.spec, study.plan().recorded
    base = {cell: recorded.get(cell, 0) for cell in spec.base_cells}
    demos = TagColumns.counted(base, spec.names("task"), spec.names("nuisance"))
    for finding in Audit.of(Source(demos, "recorded", camera_factor=spec.camera_factor)).findings:
        say(f"Audit: NMI {finding.association.nmi:.2f}. {finding.text}")


def _schedule_bridge(study: Study, say: Callable[[str], None]) -> None:
    proposal = propose(bridge_problem.of_study(study))
    bridge_problem.accept(study, proposal)
    cells = "; ".join(f"{count} of {cell}" for cell, count in proposal.add.items()) or "nothing"
    say(f"Bridge: {cells}. NMI goes from {proposal.before.nmi:.2f} to {proposal.after.nmi:.2f}.")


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
    marker = study.root / ".demo"
    if not marker.exists() and (study.store.demos() or study.store.trials()):
        raise InputError(f"{study.root} holds recordings that the demo did not make; choose another --out.")
    marker.touch()


def _resumed_config(study: Study, steps: int | None) -> BaseTrainConfig:
    """Returns the baseline's config if one is trained already, so that all policies are trained alike."""
    baseline = study.paths.checkpoint("baseline")
    if not baseline.exists():
        return KeyposeConfig(seed=study.spec.seed, steps=steps or KeyposeConfig().steps)
    is_small = read_checkpoint_manifest(baseline).kind == TrainConfig.kind  # The first release began it.
    train_config = (TrainConfig if is_small else KeyposeConfig).of_checkpoint(baseline)
    if steps not in (None, train_config.steps):
        raise InputError(
            f"{baseline} was trained for {train_config.steps} steps; drop --steps, or choose another --out."
        )
    return train_config
