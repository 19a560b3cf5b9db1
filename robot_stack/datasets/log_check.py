"""Checks that the log's entries refer to things that exist. Lines without a checksum have no other check."""

from collections.abc import Iterator

from robot_stack.core.errors import InputError
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import SHORT_ID
from robot_stack.datasets.study import Study


def misdirected_entries(study: Study) -> Iterator[InputError]:
    """Each id in the log that names nothing, and is one character away from an id that does.

    An id that is like no other is no error, since a file may have been removed by hand.
    """
    paths, entries = study.paths, log.read_numbered(study.paths.log)
    ids = {entry.id for entry in entries.values() if isinstance(entry, log.Change)}
    for folder in (paths.episodes, paths.trials, paths.set_aside):
        ids.update(entry.id for entry in study.store.catalogue(folder).entries)
    ids |= {each[:SHORT_ID] for each in ids}
    # One changed character leaves one half of an id as it was.
    by_half = {half: each for each in ids for half in _halves(each)}
    for number, entry in entries.items():
        for named in (each for each in _ids_in(entry) if each not in ids):
            alike = (by_half[half] for half in _halves(named) if half in by_half)
            if meant := next((each for each in alike if sum(map(str.__ne__, each, named)) == 1), None):
                yield InputError(
                    f"{paths.log}, line {number} is damaged: its {entry.event} names {named}, which does not "
                    f"exist, and so has no effect; change that to {meant}."
                )


def _halves(name: str) -> tuple[str, str]:
    middle = len(name) // 2
    return name[:middle].ljust(len(name), "?"), name[middle:].rjust(len(name), "?")


def _ids_in(entry: log.Event) -> list[str]:
    if isinstance(entry, log.Undone):
        return [entry.of]
    if isinstance(entry, log.Change):
        return list(dict.fromkeys([*entry.episodes, *entry.taggings]))
    return list(entry.episodes) if isinstance(entry, log.Doubted) else []
