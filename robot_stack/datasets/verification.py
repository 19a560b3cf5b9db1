"""Checks every file of a study, and goes on after a damaged one."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets.catalogue import Decisions
from robot_stack.datasets.index import episode_names, episode_numbers
from robot_stack.datasets.inspection import Inspector
from robot_stack.datasets.log_check import misdirected_entries
from robot_stack.datasets.quality_check import doubt_flaws, flaws
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.datasets.study import Study


@dataclass
class Verification:
    episodes: int = 0
    """The number of intact demos, including those that are rejected or undone."""
    rejected: int = 0
    undone: int = 0
    trials: int = 0
    set_aside: int = 0
    checkpoints: int = 0
    """The number whose weights match their digest."""
    problems: list[str] = field(default_factory=list)
    """Errors that make the study's results unreliable."""
    warnings: list[str] = field(default_factory=list)
    """Intact episodes that fail the quality check, damage to episodes that do not count, and weights
    that have no digest."""


def verify(study: Study, listener: Listener) -> Verification:
    found = Verification(
        set_aside=len(episode_names(study.paths.set_aside)) + len(list(study.paths.drafts.glob("demo-*.h5")))
    )
    decisions = Decisions([])
    with suppress(RobotStackError):  # It is reported below.
        decisions = study.log.decisions()
    folders = (study.paths.episodes, study.paths.trials)
    paths = [folder / name for folder in folders for name in episode_names(folder)]
    intact = set()
    with closing(Inspector()) as inspector:
        for done, path in enumerate(paths):
            listener(Progress(done, len(paths), path.name))
            try:
                info = inspector.inspect(path)
            except RobotStackError as error:
                counts = decisions.status_of(decisions.id_of(path))[0] == "kept"
                (found.problems if counts else found.warnings).append(str(error))
                continue
            counts = decisions.status_of(info.id)[0] == "kept"
            if path.parent == study.paths.trials:
                found.trials += 1
            else:
                found.episodes += 1
                intact.add(path.name)
            broken = flaws(info, study.design.quality) + doubt_flaws(decisions.doubt_of(info))
            if counts and broken:
                found.warnings.append(f"{path}: {'; '.join(broken)}.")
    found.problems = list(dict.fromkeys([*found.problems, *map(str, _inconsistencies(study))]))
    with suppress(RobotStackError):
        statuses = Counter(each.status for each in study.store.catalogue().entries if each.file in intact)
        found.rejected, found.undone = statuses["rejected"], statuses["undone"]
    with suppress(RobotStackError):  # Only the log can tell a pruned episode from a lost one.
        pruned = study.log.decisions().pruned_numbers
        found.warnings += (gap for folder in folders for gap in _missing(folder, pruned(folder)))
    return found


def _missing(folder: Path, pruned: set[int]) -> Iterator[str]:
    for before, after in pairwise([-1, *sorted(episode_numbers(folder) | pruned)]):
        if after - before > 1:
            which = f"number {after - 1}" if after - before == 2 else f"numbers {before + 1} to {after - 1}"
            yield f"{folder} has no {which}. Unless you removed that, the study is not complete."


def _inconsistencies(study: Study) -> Iterator[RobotStackError]:
    try:
        for folder in (study.paths.episodes, study.paths.trials):
            yield from study.store.problems(study.store.catalogue(folder))
        yield from misdirected_entries(study)
    except RobotStackError as error:
        yield error
    for folder in sorted(study.paths.views.glob("*/")):
        try:
            ReferenceImages(study.paths.views).references([folder.name])
        except RobotStackError as error:
            yield error
