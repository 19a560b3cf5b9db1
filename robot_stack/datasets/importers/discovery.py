"""Finds the episodes in a file or a folder, by asking each importer whether it recognises a path."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
_MOST_NAMED = 5


@dataclass(frozen=True)
class _Match:
    """A file or a folder, and the importer that recognises it."""

    location: Location
    importer: Importer


def find(
    source: Path, keys: Keys, ignoring: Path | None = None, notes: list[str] | None = None
) -> list[ReadResult]:
    """The episodes under `source`, in numeric order. Their images are not read until they are needed."""
    return read(list_episodes(source, keys, ignoring, notes))


def list_episodes(
    source: Path, keys: Keys, ignoring: Path | None = None, notes: list[str] | None = None
) -> list[ListResult]:
    """The episodes under `source`, in numeric order, without reading any of them.

    Raw recordings count only if there are no other episodes. Otherwise a note names them.
    """
    if not source.exists():
        raise InputError(f"There is no file or folder {source}; check the path.")
    top, ignoring = Location(source, ""), ignoring.resolve() if ignoring else None
    datasets = [each.load() for each in IMPORTERS.values() if not each.is_raw]
    listed = list(_episodes(_search(top, datasets, ignoring), keys))
    everything = _search(top, _importers(), ignoring)
    if not any(isinstance(each, ListedEpisode) for each in listed):
        listed = list(_episodes(everything, keys))
    elif notes is not None:
        matches = (each for each in everything if isinstance(each, _Match))
        notes += _left_out([each.location.path for each in matches if each.importer not in datasets])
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
            if (importer := _importer(path, _importers())) and (found := importer.candidates(path)):
                return found
    return []


def suffixes() -> set[str]:
    """The file suffixes that some importer reads."""
    return {suffix for each in _importers() for suffix in each.SUFFIXES}


def _importers() -> list[Importer]:
    return [each.load() for each in IMPORTERS.values()]


def _importer(path: Path, importers: Sequence[Importer]) -> Importer | None:
    (_check_folder if path.is_dir() else _check_file)(path)
    return next((each for each in importers if each.matches(path)), None)


def _search(
    location: Location, importers: Sequence[Importer], ignoring: Path | None
) -> Iterator[_Match | ReadFailure]:
    path = location.path
    try:
        if importer := _importer(path, importers):
            yield _Match(location, importer)
        elif not path.is_dir():
            raise InputError(f"it is not an HDF5 file, nor in another known format; {_advice()}")
        else:
            for child in _children(location, importers):
                if child.path.resolve() != ignoring:
                    yield from _search(child, importers, ignoring)
    except (InputError, OSError) as error:
        yield _failure(location, error)


def _episodes(matches: Iterable[_Match | ReadFailure], keys: Keys) -> Iterator[ListResult]:
    for match in matches:
        if isinstance(match, ReadFailure):
            yield match
            continue
        location = match.location
        try:
            for found in match.importer.episodes(location, keys):
                is_unnamed = isinstance(found, ListedEpisode) and not found.location.name
                yield replace(found, location=location.inside(location.path.stem)) if is_unnamed else found
        except (InputError, OSError) as error:
            yield _failure(location, error)


def _left_out(paths: Sequence[Path]) -> Iterator[str]:
    if paths:
        more = f" and {len(paths) - _MOST_NAMED} more" * (len(paths) > _MOST_NAMED)
        yield (
            f"Left out the bags beside the other episodes: {', '.join(map(str, paths[:_MOST_NAMED]))}{more}. "
            "To import them too, give a folder that holds only bags."
        )


def _read(listed: ListedEpisode) -> ReadResult:
    try:
        return listed.read(listed.location)
    except (InputError, OSError) as error:
        return _failure(listed.location, error)


def _failure(location: Location, error: InputError | OSError) -> ReadFailure:
    if isinstance(error, OSError):
        return ReadFailure(location, f"it cannot be read ({error.strerror}); check its permissions.")
    return ReadFailure(location, str(error))


def _children(location: Location, importers: Sequence[Importer]) -> Iterator[Location]:
    names = (each.name for each in location.path.iterdir() if not each.name.startswith("."))
    wanted = {suffix for each in importers for suffix in each.SUFFIXES}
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
