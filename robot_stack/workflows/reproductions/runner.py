"""Runs a reproduction. Each step reads its progress from disk, so a second run resumes."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import yaml

from robot_stack.core import extras, files
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.grouping import group_by
from robot_stack.datasets import log
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.vision.augment.masking import Models
from robot_stack.vision.augment.objects import Objects, Prompting
from robot_stack.vision.augment.run import Method, Scope, augment
from robot_stack.vision.augment.viewpoint import Viewpoints
from robot_stack.workflows.reproductions import jobs, probes
from robot_stack.workflows.reproductions.conditions import Augmentation, Condition, Environment, Reproduction
from robot_stack.workflows.reproductions.request import Job, Request, run_jobs

_DEMOS_PER_JOB = 30
_KEYFRAMES = 2
"""Half the default. On the simulator the masks are as good, in half the time."""


@dataclass(frozen=True)
class _SharedStudy:
    """The study for one environment and one seed, and the conditions that share it."""

    study: Study
    conditions: Sequence[Condition]


def study_folder(out: Path, environment: Environment, seed: int) -> Path:
    return out / "studies" / f"{environment.name}-{seed}"


def run(reproduction: Reproduction, request: Request) -> None:
    conditions = reproduction.conditions
    reproduction.check_installed()
    extras.require("sim", *dict.fromkeys(extra for each in conditions for extra in each.extras))
    by_environment = group_by(conditions, lambda condition: condition.environment.name)
    with ExitStack() as stack:
        studies = [
            _SharedStudy(_study(request.out, each[0].environment, seed), each)
            for seed in request.seeds
            for each in by_environment.values()
        ]
        for shared in studies:
            stack.enter_context(shared.study.paths.lock("reproduce"))
            _check_train_configs(shared)
        run_jobs("Record", [job for shared in studies for job in _recordings(shared)], request)
        for shared in studies:
            _augment(shared, request)
        due = [
            partial(jobs.train_and_evaluate, shared.study.root, condition)
            for shared in studies
            for condition in shared.conditions
            if jobs.missing_trials(shared.study, condition.name)
        ]
        run_jobs("Train and evaluate", due, request)
        if reproduction.is_probed:
            run_jobs("Probe", [job for shared in studies for job in _probes(shared)], request)
        for shared in studies:  # Removes the partial episodes of workers that died.
            shutil.rmtree(shared.study.paths.drafts, ignore_errors=True)


def _study(out: Path, environment: Environment, seed: int) -> Study:
    root = study_folder(out, environment, seed).absolute()
    text = yaml.safe_dump({**environment.spec, "seed": seed}, sort_keys=False).encode()
    if not (root / SPEC_FILE).exists():
        files.write_atomically(root / SPEC_FILE, text)
    elif (root / SPEC_FILE).read_bytes() != text:
        raise InputError(f"{root / SPEC_FILE} was edited, or is from another release; choose another --out.")
    study = Study.open(root)
    if environment.bridge and not study.log.accepted_bridges():
        add = tuple(
            log.Addition(factors=dict(cell), count=count) for cell, count in environment.bridge.items()
        )
        study.log.append(log.BridgeAccepted(add=add))
    return study


def _check_train_configs(shared: _SharedStudy) -> None:
    for condition in shared.conditions:
        folder = shared.study.paths.checkpoint(condition.name)
        if folder.exists() and not condition.train_config.made(folder):
            raise InputError(
                f"{folder} has another training config; give the same --steps, or another --out."
            )


def _recordings(shared: _SharedStudy) -> Iterator[Job]:
    environment = shared.conditions[0].environment
    slots = jobs.missing_demos(shared.study, (slot for each in shared.conditions for slot in each.demos))
    slots.sort(key=lambda slot: sorted(slot.cell.items()))
    for start in range(0, len(slots), _DEMOS_PER_JOB):
        yield partial(jobs.record, shared.study.root, environment, slots[start : start + _DEMOS_PER_JOB])


def _probes(shared: _SharedStudy) -> Iterator[Job]:
    for condition in shared.conditions:
        if not probes.probe_file(shared.study, condition.name).exists():
            yield partial(probes.run_probe, shared.study.root, condition)


def _augment(shared: _SharedStudy, request: Request) -> None:
    study = shared.study
    wanted: defaultdict[Augmentation, set[object]] = defaultdict(set)
    for condition in shared.conditions:
        for augmentation in condition.augmentations if jobs.missing_trials(study, condition.name) else ():
            wanted["object_swap" if augmentation == "distractor" else augmentation].update(condition.demos)
    for augmentation, slots in wanted.items():
        method: Method = (
            Objects(study, Prompting(Models.find(keyframes=_KEYFRAMES)))
            if augmentation == "object_swap"
            else Viewpoints(study, "auto" if augmentation == "second_view" else augmentation)
        )
        only = [entry.id for entry in study.store.originals() if jobs.slot_of(entry) in slots]
        with request.progress(f"Augment {study.root.name} by {augmentation.replace('_', ' ')}") as listener:
            done = augment(study, method, Scope(only, include_held_out=True), request.workers, listener)
        if 10 * len(done.problems) > len(only):
            raise RobotStackError(
                f"Over a tenth of the demos of {study.root} were skipped, as {done.problems[0]}"
            )
