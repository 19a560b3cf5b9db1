"""Finds the episodes in a file or a folder, by asking each importer whether it recognises a path."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.datasets.exporters import folder
from robot_stack.datasets.formats import IMPORTERS, Importer, describe
from robot_stack.datasets.importers import own_exports, source_episode
from robot_stack.datasets.importers.keys import Candidate, Keys
from robot_stack.datasets.importers.source_episode import (
    ListedEpisode,
    ListResult,
    Location,
    ReadFailure,
    ReadResult,
)
from robot_stack.datasets.importers.source_files import check_has_data
from robot_stack.datasets.paths import SPEC_FILE

_DEEPEST = 3


def find(source: Path, keys: Keys, ignoring: Path | None = None) -> list[ReadResult]:
    """The episodes under `source`, in numeric order. Their images are not read until they are needed."""
    return read(list_episodes(source, keys, ignoring))


def list_episodes(source: Path, keys: Keys, ignoring: Path | None = None) -> list[ListResult]:
    """The episodes under `source`, in numeric order, without reading any of them."""
    if not source.exists():
        raise InputError(f"There is no file or folder {source}; check the path.")
    listed = list(_search(Location(source, ""), keys, ignoring.resolve() if ignoring else None))
    if not listed:
        raise InputError(f"{source} holds no episodes; {_advice()}")
    return listed


def read(listed: Iterable[ListResult]) -> list[ReadResult]:
    return own_exports.with_sidecars(
        each if isinstance(each, ReadFailure) else _read(each) for each in listed
    )


def candidates(results: Iterable[ReadResult]) -> list[Candidate]:
    """The arrays that the options could name, in the first file or dataset that has any."""
    for path in dict.fromkeys(each.location.path for each in results):
        with suppress(InputError, OSError):  # The results have the reason already.
            if (importer := _importer(path)) and (found := importer.candidates(path)):
                return found
    return []


def suffixes() -> set[str]:
    """The file suffixes that some importer reads."""
    return {suffix for each in IMPORTERS.values() for suffix in each.load().SUFFIXES}


def _importer(path: Path) -> Importer | None:
    (_check_folder if path.is_dir() else _check_file)(path)
    importers = (each.load() for each in IMPORTERS.values())
    return next((each for each in importers if each.matches(path)), None)


def _search(location: Location, keys: Keys, ignoring: Path | None) -> Iterator[ListResult]:
    path = location.path
    try:
        if importer := _importer(path):
            for found in importer.episodes(location, keys):
                is_unnamed = isinstance(found, ListedEpisode) and not found.location.name
                yield replace(found, location=location.inside(path.stem)) if is_unnamed else found
        elif not path.is_dir():
            raise InputError(f"it is not an HDF5 file, nor in another known format; {_advice()}")
        else:
            for child in _children(location):
                if child.path.resolve() != ignoring:
                    yield from _search(child, keys, ignoring)
    except (InputError, OSError) as error:
        yield _failure(location, error)


def _read(listed: ListedEpisode) -> ReadResult:
    try:
        return listed.read(listed.location)
    except (InputError, OSError) as error:
        return _failure(listed.location, error)


def _failure(location: Location, error: InputError | OSError) -> ReadFailure:
    if isinstance(error, OSError):
        return ReadFailure(location, f"it cannot be read ({error.strerror}); check its permissions.")
    return ReadFailure(location, str(error))


def _children(location: Location) -> Iterator[Location]:
    names = (each.name for each in location.path.iterdir() if not each.name.startswith("."))
    wanted = suffixes()
    for path in (location.path / name for name in source_episode.in_numeric_order(names)):
        if path.is_dir() and len(Path(location.name).parts) < _DEEPEST:
            yield Location(path, location.inside(path.name).name)
        elif path.suffix.lower() in wanted:
            yield Location(path, location.inside(path.stem).name)


def _check_folder(path: Path) -> None:
    if (path / SPEC_FILE).exists():
        raise InputError("it is a robot-stack study; bring its demos in with `robot-stack episodes merge`.")
    if (path / "arm" / "jointState").is_dir():
        raise InputError(
            "it is a capture of AgileX's data_tools, with one file for each message; convert it to HDF5 or "
            "LeRobot with those tools first."
        )
    if (path / folder.STAGING_FOLDER).exists():
        raise InputError("it is an export that was not finished; run `robot-stack export` again.")


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError("it is not an ordinary file, or is a broken link; copy the file itself.")
    check_has_data(path, "it")


def _advice() -> str:
    return f"give a file or a folder in one of these formats: {describe(IMPORTERS)}."
