"""The jobs that workers run for a reproduction. Each skips the work that its study already holds."""

import importlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from robot_stack.core.grouping import group_by
from robot_stack.core.progress import ignore
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import MAIN_IMAGE
from robot_stack.design.plan import Slot
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.demo_queue import FixedQueue
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.runtime.sessions.protocol import Session
from robot_stack.runtime.sessions.trial_schedule import remaining_trials
from robot_stack.workflows.reproductions.conditions import Condition, Environment


def slot_of(entry: CatalogueEntry) -> Slot:
    return Slot(Cell(entry.tags), entry.index)


def missing_demos(study: Study, slots: Iterable[Slot]) -> list[Slot]:
    recorded = set(map(slot_of, study.store.originals()))
    return [slot for slot in dict.fromkeys(slots) if slot not in recorded]


def missing_trials(study: Study, name: str) -> list[Slot]:
    return [slot for _, slot in remaining_trials(study, [name])]


def demos_of(study: Study, condition: Condition) -> list[CatalogueEntry]:
    """Returns a condition's demos and their augmentations, in the same order for any workers."""
    originals = {slot_of(entry): entry for entry in study.store.originals()}
    sources = [originals[slot] for slot in condition.demos]
    made = defaultdict(list)
    for entry in sorted(study.store.kept(), key=lambda each: sorted(each.tags.items())):
        if entry.derivation:
            made[entry.derivation.method, entry.derivation.source].append(entry)
    return sources + [
        each for method in condition.augmentations for one in sources for each in made[method, one.id]
    ]


def record(root: Path, environment: Environment, slots: Sequence[Slot]) -> None:
    study = Study.open(root)
    for camera, group in _by_camera(study, missing_demos(study, slots), environment.all_cameras).items():
        context = SessionContext(study, environment.rig(camera), "simulated")
        _run(CollectionSession(context, auto=True, queue=FixedQueue(group)), context)


def train_and_evaluate(root: Path, condition: Condition) -> None:
    study = Study.open(root)
    if not study.paths.checkpoint(condition.name).exists():
        episodes = [study.store.open_entry(entry) for entry in demos_of(study, condition)]
        train_config = condition.train_config.model_copy(update={"seed": study.spec.seed})
        train_config.train(study, condition.name, episodes, ignore)
    policy = condition.train_config.load(study, condition.name)
    for camera, slots in _by_camera(study, missing_trials(study, condition.name)).items():
        context = SessionContext(study, condition.environment.rig(camera), "simulated")
        trials = [(condition.name, slot) for slot in slots]
        _run(EvaluationSession(context, {condition.name: policy}, trials, len(trials)), context)


def _by_camera(
    study: Study, slots: Iterable[Slot], all_cameras: Collection[Slot] = ()
) -> dict[str | None, list[Slot]]:
    return group_by(
        slots, lambda slot: None if slot in all_cameras else study.spec.cameras_for(slot.cell)[MAIN_IMAGE]
    )


def _run(session: Session, context: SessionContext) -> None:
    importlib.import_module("torch")  # This process may train later, and torch must load before MuJoCo.
    from robot_stack.runtime.launch.in_process import run_in_process

    run_in_process(session, context.rig, context.study.spec.rate_hz)
