"""Finds the episodes in a file or a folder, by asking each importer whether it recognises a path."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py

from robot_stack.core.errors import InputError
from robot_stack.datasets import episode
from robot_stack.datasets.exporters import folder
from robot_stack.datasets.formats import IMPORTERS, describe
from robot_stack.datasets.importers import hdf5, own_exports, source_episode
from robot_stack.datasets.importers.source_episode import Location, ReadFailure, ReadResult, SourceEpisode
from robot_stack.datasets.paths import SPEC_FILE

_DEEPEST = 3
_DATA_TOOLS = (
    "it is from AgileX's data_tools, whose layout is not read; "
    "convert it to LeRobot or to ALOHA's layout first."
)


def find(source: Path, ignoring: Path | None = None) -> list[ReadResult]:
    """The episodes under `source`, in numeric order. Their images are not read until they are needed."""
    if not source.exists():
        raise InputError(f"There is no file or folder {source}; check the path.")
    results = list(_search(Location(source, ""), ignoring.resolve() if ignoring else None))
    if not results:
        raise InputError(f"{source} holds no episodes; {_advice()}")
    return own_exports.with_sidecars(results)


def suffixes() -> set[str]:
    """The file suffixes that some importer reads."""
    return {suffix for each in IMPORTERS.values() for suffix in each.load().SUFFIXES}


def _search(location: Location, ignoring: Path | None) -> Iterator[ReadResult]:
    path = location.path
    try:
        (_check_folder if path.is_dir() else _check_file)(path)
        importers = (each.load() for each in IMPORTERS.values())
        if importer := next((each for each in importers if each.matches(path)), None):
            for found in importer.read(location):
                is_unnamed = isinstance(found, SourceEpisode) and not found.location.name
                yield replace(found, location=location.inside(path.stem)) if is_unnamed else found
        elif not path.is_dir():
            raise InputError(_why_unknown(path))
        else:
            for child in _children(location):
                if child.path.resolve() != ignoring:
                    yield from _search(child, ignoring)
    except InputError as error:
        yield ReadFailure(location, str(error))
    except OSError as error:
        yield ReadFailure(location, f"it cannot be read ({error.strerror}); check its permissions.")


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
        raise InputError(_DATA_TOOLS)
    if (path / folder.STAGING_FOLDER).exists():
        raise InputError("it is an export that was not finished; run `robot-stack export` again.")


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError("it is not an ordinary file, or is a broken link; copy the file itself.")
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise InputError("it is empty; copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("it is a Git LFS pointer, and not the data; run `git lfs pull`.")


def _why_unknown(path: Path) -> str:
    """The error message for a file that no importer recognises."""
    if not h5py.is_hdf5(path):
        return f"it is not an HDF5 file, nor in another known format; {_advice()}"
    with hdf5.opened(path) as file:
        if hdf5.text(file, "format") == episode.FORMAT:
            return "it is a robot-stack episode; give its study to `robot-stack episodes merge`."
        if "arm/jointStatePosition" in file:
            return _DATA_TOOLS
        return f"it is HDF5 with an unknown layout (it holds {', '.join(file) or 'nothing':.80}); {_advice()}"


def _advice() -> str:
    return f"give a file or a folder in one of these formats: {describe(IMPORTERS)}."
