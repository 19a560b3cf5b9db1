"""Carries out an augmentation: chooses what may be made, has workers make it, and files it in the study."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.workers import Workers
from robot_stack.datasets import log, lookup
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.recorder import check_room
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.vision.augment.derived import Derived, sources_of

_SHOWN = 8

Job = Callable[[], str | None]
"""Writes the episodes of one source into the stage, or says why it cannot. It must survive pickling."""


class Method(Protocol):
    name: str

    def plan(self, source: EpisodeFile) -> list[Derived]:
        """All that it could make of one demo."""

    def jobs(
        self, wanted: Sequence[Sequence[Derived]], stage: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        """One for each source's episodes."""


@dataclass(frozen=True)
class Scope:
    only: Sequence[str] = ()
    """Demos, as `episodes` names them. With none, all."""
    include_held_out: bool = False
    preview: bool = False


@dataclass(frozen=True)
class Outcome:
    made: list[Derived]
    already_there: int
    held_out_skipped: int
    problems: list[str]
    alongside: int
    """Episodes that another method made of the same demos, for the same cells. They count too."""
    samples: list[tuple[EpisodeFile, EpisodeFile]]
    """Some sources, each with what was made of it."""


def augment(study: Study, method: Method, scope: Scope, workers: Workers, listener: Listener) -> Outcome:
    """Makes what the study lacks. A preview makes a few, and leaves them in the stage for the next run."""
    with study.paths.lock("augment"):
        wanted, protected = _wanted(study, method, scope)
        wanted = _spread(wanted) if scope.preview else wanted
        entries = {entry.id: entry for entry in study.store.catalogue().entries}
        new = [each for each in wanted if each.id not in entries]
        revived = [each for each in wanted if each.id in entries and entries[each.id].status == "undone"]
        if not scope.preview:
            _record(study, method, new, revived)
        stage, made, problems = study.paths.drafts / "augment", list(revived), []
        for group, problem in _make(new, method, stage, workers, listener):
            problems += [f"{group[0].source.path.stem}: {problem}."] * (problem is not None)
            for each in (each for each in group if each.staged(stage).exists()):
                made.append(each)
                if not scope.preview:
                    study.store.adopt(each.staged(stage), each.id)
            check_room(study)
        paths = {each.id: each.staged(stage) for each in made} | {
            entry.id: entry.path for entry in study.store.catalogue().entries
        }
        if not scope.preview:
            shutil.rmtree(stage, ignore_errors=True)
        shown = _spread([each for each in wanted if each.id in paths])
        samples = [(each.source, EpisodeFile.open(paths[each.id])) for each in shown]
    there = len(wanted) - len(new) - len(revived)
    return Outcome(made, there, protected, problems, _alongside(study, wanted), samples)


def _wanted(study: Study, method: Method, scope: Scope) -> tuple[list[Derived], int]:
    sources = sources_of(study)
    if scope.only:
        named = {each.id for each in lookup.choose(study.store.catalogue(), scope.only)}
        sources = [each for each in sources if each.info.id in named]
    if not sources:
        raise InputError(
            f"{study.root} has no {'such ' * bool(scope.only)}recorded demo with images outside the "
            "held-out cells; `robot-stack episodes list` shows what it has."
        )
    possible = [
        replace(each, held_out=study.store.protects(each.cell))
        for source in sources
        for each in method.plan(source)
        if not each.cell.matches_any(study.design.impossible)
    ]
    allowed = [each for each in possible if scope.include_held_out or not each.held_out]
    if not possible:
        raise InputError(
            "Every cell that this would fill is `impossible` in study.yaml; there is nothing to make."
        )
    if not allowed:
        raise InputError(
            f"All {len(possible)} new episodes would land in held-out cells. Give --include-held-out to fill "
            "those; manifests and reports will then say how they were filled."
        )
    return allowed, len(possible) - len(allowed)


def _alongside(study: Study, wanted: Sequence[Derived]) -> int:
    methods = {(each.source.info.id, each.cell): each.method for each in wanted}
    return sum(
        methods.get((made.source, Cell(entry.tags)), made.method) != made.method
        for entry in study.store.kept()
        if (made := entry.derivation)
    )


def _spread(wanted: Sequence[Derived]) -> list[Derived]:
    """A few, from each kind in turn."""
    seen: Counter[object] = Counter()
    turns = []
    for each in wanted:
        turns.append(seen[each.method, each.cell])
        seen[each.method, each.cell] += 1
    return [wanted[row] for row in sorted(sorted(range(len(wanted)), key=turns.__getitem__)[:_SHOWN])]


def _record(study: Study, method: Method, new: Sequence[Derived], revived: Sequence[Derived]) -> None:
    """A resumed run adds no second line, so that one undo takes back all of it."""
    logged = {
        one
        for change in study.log.decisions().in_force
        if isinstance(change, log.Added)
        for one in change.episodes
    }
    if ids := tuple(each.id for each in (*revived, *(each for each in new if each.id not in logged))):
        study.log.append(log.Added(how="augmentation", source=f"augment {method.name}", episodes=ids))


def _make(
    new: Sequence[Derived], method: Method, stage: Path, workers: Workers, listener: Listener
) -> Iterator[tuple[list[Derived], str | None]]:
    """Each source's episodes, in order, once they are staged."""
    groups: defaultdict[str, list[Derived]] = defaultdict(list)
    for each in new:
        groups[each.source.info.id].append(each)
    due = {
        name: rest
        for name, group in groups.items()
        if (rest := [e for e in group if not e.staged(stage).exists()])
    }
    files.make_folder(stage)
    results = workers.map(_call, method.jobs(list(due.values()), stage, workers, listener) if due else [])
    for done, (name, group) in enumerate(groups.items(), 1):
        yield group, next(results) if name in due else None
        listener(Progress(done, len(groups), group[0].source.path.stem))


def _call(job: Job) -> str | None:
    return job()
