"""Runs a reproduction. Each stage reads from disk what is left to do, so a second run resumes."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import yaml

from robot_stack.core import extras, files
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.progress import Progress
from robot_stack.core.workers import Workers
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.vision.augment.masking import Models
from robot_stack.vision.augment.objects import Objects, Prompting
from robot_stack.vision.augment.run import Method, Scope, augment
from robot_stack.vision.augment.viewpoint import Viewpoints
from robot_stack.workflows.demo import Stage
from robot_stack.workflows.reproductions import jobs
from robot_stack.workflows.reproductions.conditions import Condition, Remedy, Reproduction, Setting

_Job = TypeVar("_Job")

_DEMOS_A_JOB = 30
_KEYFRAMES = 2
"""Half the default. On the simulator the masks are as good, in half the time."""


@dataclass(frozen=True)
class Lab:
    """The conditions of one setting, and the study that they share for one seed."""

    study: Study
    conditions: Sequence[Condition]


def study_folder(out: Path, setting: Setting, seed: int) -> Path:
    return out / "studies" / f"{setting.name}-{seed}"


def run(reproduction: Reproduction, out: Path, seeds: Sequence[int], workers: Workers, stage: Stage) -> None:
    conditions = reproduction.conditions
    needs_models = any(each.recipe.encoder or "object_swap" in each.remedies for each in conditions)
    extras.require("sim", "features" if needs_models else "policy")
    by_setting = defaultdict(list)
    for condition in conditions:
        by_setting[condition.setting.name].append(condition)
    with ExitStack() as stack:
        labs = [
            Lab(_study(out, each[0].setting, seed), each) for seed in seeds for each in by_setting.values()
        ]
        for lab in labs:
            stack.enter_context(lab.study.paths.lock("reproduce"))
            _check_recipes(lab)
        _do("Record", jobs.record, [job for lab in labs for job in _recordings(lab)], workers, stage)
        for lab in labs:
            _augment(lab, workers, stage)
        due = [
            jobs.Experiment(lab.study.root, condition)
            for lab in labs
            for condition in lab.conditions
            if jobs.missing_trials(lab.study, condition.name)
        ]
        _do("Train and try", jobs.train_and_try, due, workers, stage)
        for lab in labs:  # What a worker that died had begun.
            shutil.rmtree(lab.study.paths.drafts, ignore_errors=True)


def _study(out: Path, setting: Setting, seed: int) -> Study:
    root = study_folder(out, setting, seed).absolute()
    text = yaml.safe_dump({**setting.spec, "seed": seed}, sort_keys=False).encode()
    if not (root / SPEC_FILE).exists():
        files.write_atomically(root / SPEC_FILE, text)
    elif (root / SPEC_FILE).read_bytes() != text:
        raise InputError(f"{root / SPEC_FILE} was edited; undo that, or choose another --out.")
    return Study.open(root)


def _check_recipes(lab: Lab) -> None:
    unset = {"seed", "revision", "feature_shape"}
    for condition in lab.conditions:
        if (folder := lab.study.paths.checkpoint(condition.name)).exists():
            found = TrainConfig.of_checkpoint(folder)
            if found.model_dump(exclude=unset) != condition.recipe.model_dump(exclude=unset):
                raise InputError(
                    f"{folder} has another recipe, of {found.steps} steps; "
                    "give the same --steps, or another --out."
                )


def _recordings(lab: Lab) -> Iterator[jobs.RecordingJob]:
    slots = jobs.missing_demos(lab.study, (slot for each in lab.conditions for slot in each.demos))
    slots.sort(key=lambda slot: sorted(slot.cell.items()))
    for start in range(0, len(slots), _DEMOS_A_JOB):
        yield jobs.RecordingJob(
            lab.study.root, lab.conditions[0].setting, slots[start : start + _DEMOS_A_JOB]
        )


def _augment(lab: Lab, workers: Workers, stage: Stage) -> None:
    study = lab.study
    wanted: defaultdict[Remedy, set[object]] = defaultdict(set)
    for condition in lab.conditions:
        for remedy in condition.remedies if jobs.missing_trials(study, condition.name) else ():
            wanted["object_swap" if remedy == "distractor" else remedy].update(condition.demos)
    for remedy, slots in wanted.items():
        method: Method = (
            Objects(study, Prompting(Models.find(keyframes=_KEYFRAMES)))
            if remedy == "object_swap"
            else Viewpoints(study, "auto" if remedy == "second_view" else remedy)
        )
        only = [entry.id for entry in study.store.originals() if jobs.slot_of(entry) in slots]
        with stage(f"Augment {study.root.name} by {remedy.replace('_', ' ')}") as listener:
            done = augment(study, method, Scope(only, include_held_out=True), workers, listener)
        if 10 * len(done.problems) > len(only):
            raise RobotStackError(
                f"Over a tenth of the demos of {study.root} were skipped, as {done.problems[0]}"
            )


def _do(
    title: str, job: Callable[[_Job], None], items: Sequence[_Job], workers: Workers, stage: Stage
) -> None:
    if items:
        with stage(title) as listener:
            for done, _ in enumerate(workers.map(job, items), 1):
                listener(Progress(done, len(items)))
