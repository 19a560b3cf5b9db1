"""Runs an augmentation: plans the new episodes, has workers write them, and adds them to the study."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.workers import Workers
from robot_stack.datasets import log, lookup
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.recorder import check_room
from robot_stack.datasets.study import Study
from robot_stack.datasets.study_log import StudyLog
from robot_stack.design.cell import Cell
from robot_stack.vision.augment.episode import AugmentedEpisode, Episodes, sources_of

_PREVIEWED = 8

Job = Callable[[], str | None]
"""Writes one source demo's new episodes to the staging folder, or returns why it cannot. It is picklable."""


class Method(Protocol):
    name: str
    needs_start: bool
    """Whether a demo must begin where its task begins, which a correction does not."""

    def plan(self, source: EpisodeFile) -> list[AugmentedEpisode]:
        """Every episode that the method could make from this demo."""

    def jobs(
        self, wanted: Sequence[Episodes], staging: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        """One job for each group of `wanted`. A group holds the episodes to make from one source demo."""


@dataclass(frozen=True)
class Scope:
    only: Sequence[str] = ()
    """The demos to augment, written as for the `episodes` commands. Empty means all."""
    include_held_out: bool = False
    preview: bool = False


@dataclass(frozen=True)
class AugmentResult:
    made: list[AugmentedEpisode]
    already_there: int
    held_out_skipped: int
    corrections_skipped: int
    problems: list[str]
    overlapping: int
    """How many episodes another method has made from the same demos, for the same cells."""
    samples: list[tuple[EpisodeFile, EpisodeFile]]
    """Some sources, each with what was made of it."""


def augment(
    study: Study, method: Method, scope: Scope, workers: Workers, listener: Listener
) -> AugmentResult:
    """Adds the episodes that the study lacks. A preview only stages a few, which the next run reuses."""
    with study.paths.lock("augment"):
        sources, skipped = _sources(study.store, method, scope)
        wanted, protected = _wanted(study.store, method, sources, scope)
        wanted = _sample(wanted) if scope.preview else wanted
        entries = {entry.id: entry for entry in study.store.catalogue().entries}
        decisions = study.log.decisions()
        rejected = decisions.pruned_rejects()
        known = entries.keys() | rejected.keys()
        wanted = [each.recognised(known, decisions.renames) for each in wanted]
        new = [each for each in wanted if each.id not in entries and each.id not in rejected]
        restored = [each for each in wanted if each.id in entries and entries[each.id].status == "undone"]
        if not scope.preview:
            _log_added(study.log, method, new, restored)
        staging, made, problems = study.paths.drafts / "augment", list(restored), []
        for group, problem in _make(new, method, staging, workers, listener):
            problems += [f"{group[0].source.path.stem}: {problem}."] * (problem is not None)
            for each in (each for each in group if each.staged(staging).exists()):
                made.append(each)
                if not scope.preview:
                    study.store.add_file(each.staged(staging), each.id)
            check_room(study)
        if not scope.preview:
            shutil.rmtree(staging, ignore_errors=True)
        samples = _open_samples(study.store, wanted, staging)
    there = len(wanted) - len(new) - len(restored)
    overlapping = _count_overlapping(study.store, wanted)
    return AugmentResult(made, there, protected, skipped, problems, overlapping, samples)


def _sources(store: EpisodeStore, method: Method, scope: Scope) -> tuple[list[EpisodeFile], int]:
    """The demos to augment, and how many more are corrections that the method cannot use."""
    sources = sources_of(store)
    if scope.only:
        named = {each.id for each in lookup.choose(store.catalogue(), scope.only)}
        sources = [each for each in sources if each.info.id in named]
    if not sources:
        raise InputError(
            f"{store.paths.root} has no {'such ' * bool(scope.only)}recorded demo with images outside the "
            "held-out cells; `robot-stack episodes list` shows what it has."
        )
    usable = [each for each in sources if not (method.needs_start and each.info.correction)]
    if not usable:
        raise InputError(
            f"The selected demos are all corrections, which begin mid-task, so `augment {method.name}` "
            "cannot use them; choose demos from `robot-stack collect`."
        )
    return usable, len(sources) - len(usable)


def _wanted(
    store: EpisodeStore, method: Method, sources: Sequence[EpisodeFile], scope: Scope
) -> tuple[list[AugmentedEpisode], int]:
    for source in sources:
        for camera in source.info.image_slots.values():
            source.frame_count(camera)  # It raises if the study names a camera that was not recorded.
    possible = [
        replace(each, held_out=store.is_held_out(each.cell))
        for source in sources
        for each in method.plan(source)
        if not each.cell.matches_any(store.design.impossible)
    ]
    allowed = [each for each in possible if scope.include_held_out or not each.held_out]
    if not possible:
        raise InputError("Every cell that this would fill is `impossible` in study.yaml, so nothing is made.")
    if not allowed:
        raise InputError(
            f"All {len(possible)} new episodes would land in held-out cells. Give --include-held-out to fill "
            "those; manifests and reports will then say how they were filled."
        )
    return allowed, len(possible) - len(allowed)


def _count_overlapping(store: EpisodeStore, wanted: Episodes) -> int:
    methods = {(each.source.info.id, each.cell): each.method for each in wanted}
    return sum(
        methods.get((made.source, Cell(entry.tags)), made.method) != made.method
        for entry in store.kept()
        if (made := entry.derivation)
    )


def _sample(wanted: Episodes) -> list[AugmentedEpisode]:
    """A few of the episodes, taken in turn from each method and cell."""
    groups = group_by(range(len(wanted)), lambda row: (wanted[row].method, wanted[row].cell))
    turns = sorted((turn, row) for rows in groups.values() for turn, row in enumerate(rows))
    return [wanted[row] for row in sorted(row for _, row in turns[:_PREVIEWED])]


def _open_samples(
    store: EpisodeStore, wanted: Episodes, staging: Path
) -> list[tuple[EpisodeFile, EpisodeFile]]:
    """A few sources, each with what was made of it. Like the sources, those are untrimmed."""
    stored = {entry.id: entry for entry in store.catalogue().entries}

    def opened(each: AugmentedEpisode) -> EpisodeFile:
        entry = stored.get(each.id)
        return replace(entry, span=None).open() if entry else EpisodeFile.open(each.staged(staging))

    present = [each for each in wanted if each.id in stored or each.staged(staging).exists()]
    return [(each.source, opened(each)) for each in _sample(present)]


def _log_added(study_log: StudyLog, method: Method, new: Episodes, restored: Episodes) -> None:
    """A resumed run logs no episode twice, so that one undo reverts the whole augmentation."""
    decisions = study_log.decisions()
    logged = decisions.added_order.keys() - decisions.pruned  # One that is made again becomes the latest.
    if ids := tuple(each.id for each in (*restored, *(each for each in new if each.id not in logged))):
        study_log.append(log.Added(how="augmentation", source=f"augment {method.name}", episodes=ids))


def _make(
    new: Episodes, method: Method, staging: Path, workers: Workers, listener: Listener
) -> Iterator[tuple[list[AugmentedEpisode], str | None]]:
    """Yields each source demo's new episodes once they are staged, with the problem if there was one."""
    groups = group_by(new, lambda each: each.source.info.id)
    due = {name: [e for e in group if not e.staged(staging).exists()] for name, group in groups.items()}
    due = {name: group for name, group in due.items() if group}
    files.make_folder(staging)
    results = workers.map(_call, method.jobs(list(due.values()), staging, workers, listener) if due else [])
    for done, (name, group) in enumerate(groups.items(), 1):
        yield group, next(results) if name in due else None
        listener(Progress(done, len(groups), group[0].source.path.stem))


def _call(job: Job) -> str | None:
    return job()
