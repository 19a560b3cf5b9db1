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
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.design.columns import TagColumns
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.small.train_config import TrainConfig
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
        _Demo(study, _resumed_config(study, steps), progress, say).run()
        with progress("Write the report") as listener:
            return write_report(study, listener=listener)


class _Demo:
    def __init__(
        self, study: Study, train_config: TrainConfig, progress: OpenProgress, say: Callable[[str], None]
    ) -> None:
        self._study, self._train_config, self._progress, self._say = study, train_config, progress, say
        self._base = study.spec.base_cells

    def run(self) -> None:
        self._collect("Collect the confounded demos", sum(self._base.values()))
        recorded = self._study.plan().recorded
        spec, base = self._study.spec, {cell: recorded.get(cell, 0) for cell in self._base}
        demos = TagColumns.counted(base, spec.names("task"), spec.names("nuisance"))
        for finding in Audit.of(Source(demos, "recorded", camera_factor=spec.camera_factor)).findings:
            self._say(f"Audit: NMI {finding.association.nmi:.2f}. {finding.text}")
        self._train("baseline", base_only=True)
        self._train("blind", base_only=True, blind=True)
        self._evaluate("baseline", "blind")

        self._schedule_bridge()
        self._collect("Collect the bridge", None)
        self._train("bridge", base_only=False)
        self._evaluate("bridge")

    def _collect(self, title: str, count: int | None) -> None:
        with self._progress(title) as listener:
            collect(self._study, SIM_RIG, auto=True, count=count, listener=listener)

    def _train(self, name: str, *, base_only: bool, blind: bool = False) -> None:
        with self._progress(f"Train {name}") as listener:
            if not self._study.paths.checkpoint(name).exists():
                from robot_stack.policies.small.training import train

                episodes = self._study.store.demos()
                chosen = [
                    each
                    for each in episodes
                    if not base_only or self._study.design.cell(each.info.tags) in self._base
                ]
                train(
                    self._study,
                    name,
                    self._train_config.model_copy(update={"blind": blind}),
                    chosen,
                    listener,
                )

    def _evaluate(self, *names: str) -> None:
        with self._progress(f"Evaluate {' and '.join(names)}") as listener:
            evaluate(self._study, SIM_RIG, names, listener=listener)

    def _schedule_bridge(self) -> None:
        if self._study.plan().wanted != self._base:
            return
        proposal = propose(bridge_problem.of_study(self._study))
        bridge_problem.accept(self._study, proposal)
        cells = "; ".join(f"{count} of {cell}" for cell, count in proposal.add.items()) or "nothing"
        before, after = proposal.before.nmi, proposal.after.nmi
        self._say(f"Bridge: {cells}. NMI goes from {before:.2f} to {after:.2f}.")


def _open_or_create(out: Path, seed: int | None) -> Study:
    if not (out / SPEC_FILE).exists():
        return Study.create(out, seed=seed or 0)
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


def _resumed_config(study: Study, steps: int | None) -> TrainConfig:
    """Returns the baseline's config if one is trained already, so that all policies are trained alike."""
    baseline = study.paths.checkpoint("baseline")
    if not baseline.exists():
        return TrainConfig.with_steps(steps, seed=study.spec.seed)
    train_config = TrainConfig.of_checkpoint(baseline)
    if steps not in (None, train_config.steps):
        raise InputError(
            f"{baseline} was trained for {train_config.steps} steps; drop --steps, or choose another --out."
        )
    return train_config
