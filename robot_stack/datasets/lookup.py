"""Finds episodes by what a user types: a number, a range, an id, a file name or tags."""

import re
from collections.abc import Sequence
from pathlib import Path

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.catalogue import SHORT_ID, Catalogue, CatalogueEntry, Unreadable
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.index import episode_number
from robot_stack.datasets.paths import StudyPaths
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell

_NUMBERS = re.compile(r"(\d{1,7})(?:-(\d{1,7}))?")


def demos_and_set_aside(study: Study) -> Catalogue:
    """The demos, and then the episodes that were set aside, each in the order of recording."""
    demos, aside = study.store.catalogue(), study.store.catalogue(study.paths.set_aside)
    by_time = sorted(aside.entries, key=lambda entry: entry.recorded.unix_ns)
    return Catalogue(demos.entries + by_time, demos.unreadable + aside.unreadable)


def matching(catalogue: Catalogue, patterns: Sequence[Cell]) -> list[CatalogueEntry]:
    """The episodes with all the tags of some pattern. Raises for a tag that no episode has."""
    for factor, value in (item for pattern in patterns for item in pattern.items()):
        values = dict.fromkeys(entry.tags[factor] for entry in catalogue.entries if factor in entry.tags)
        if catalogue.entries and not values:
            raise InputError(f"{unknown('factor', factor, catalogue.entries[0].tags)}".capitalize())
        if values and value not in values:
            raise InputError(f"No episode has this tag: {unknown(f'{factor} value', value, values)}")
    return [entry for entry in catalogue.entries if not patterns or Cell(entry.tags).matches_any(patterns)]


def choose(catalogue: Catalogue, names: Sequence[str]) -> list[CatalogueEntry | Unreadable]:
    """Each name is a number, a range such as 3-7, an id, a file, or tags such as a=x,b=y."""
    chosen: dict[Path, CatalogueEntry | Unreadable] = {}
    for name in names:
        found = _named(catalogue, name)
        if not found:
            raise InputError(
                f"No episode is {name!r:.80}; give a number, a range such as 3-7, an id or tags such as a=x, "
                "as `robot-stack episodes list` shows them."
            )
        chosen |= {each.path: each for each in found}
    return list(chosen.values())


def trials_named(study: Study, names: Sequence[str]) -> dict[str, CatalogueEntry]:
    """Finds the names that refer to a trial, by its file, its id or its code on a score sheet."""
    entries = study.store.catalogue(study.paths.trials).entries
    return {
        name: entry
        for name in names
        for entry in entries
        if entry.name == Path(name).name.removesuffix(".h5")
        or (len(start := name.removeprefix("t")) >= SHORT_ID and entry.id.startswith(start))
    }


def open_in_study(path: Path) -> EpisodeFile:
    """Opens an episode's file. One that lies in a study comes with its present tags and its trim."""
    episode, folder = EpisodeFile.open(path), path.absolute().parent.resolve()
    paths = StudyPaths(folder.parent)
    if not (paths.spec.exists() and paths.log.exists()) or folder not in (paths.episodes, paths.trials):
        return episode
    store = Study.open(paths.root).store
    return next(
        (store.open_entry(each) for each in store.catalogue(folder).entries if each.file == path.name),
        episode,
    )


def readable(chosen: Sequence[CatalogueEntry | Unreadable]) -> list[CatalogueEntry]:
    for each in chosen:
        if isinstance(each, Unreadable):
            raise each.error
    return [each for each in chosen if isinstance(each, CatalogueEntry)]


def _named(catalogue: Catalogue, name: str) -> Sequence[CatalogueEntry | Unreadable]:
    if "=" in name and not name.endswith(".h5"):
        tagged = matching(catalogue, [Cell.parse(name)])
        return [entry for entry in tagged if entry.status in ("kept", "rejected")]
    candidates: list[CatalogueEntry | Unreadable] = [*catalogue.entries, *catalogue.unreadable]
    if numbers := _NUMBERS.fullmatch(name):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        # A range skips undone episodes, as those have often been imported again.
        meant = (each for each in candidates if each.status != "undone" or not numbers[2])
        return [each for each in meant if (n := episode_number(each.name)) is not None and first <= n <= last]
    stem, may_be_id = Path(name).name.removesuffix(".h5"), len(name) >= SHORT_ID
    return [each for each in candidates if each.name == stem or (may_be_id and each.id.startswith(name))]
