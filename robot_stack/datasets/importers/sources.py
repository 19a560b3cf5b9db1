"""Finds the episodes in a file or a folder, telling each layout by its content."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py

from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.datasets import episode
from robot_stack.datasets.exporters import folder
from robot_stack.datasets.importers import aloha, exported, hdf5, robomimic
from robot_stack.datasets.importers.source_episode import Finding, Place, Refusal, in_numeric_order
from robot_stack.datasets.paths import SPEC_FILE

_SUFFIXES = (".hdf5", ".h5", ".hdf")
_DEEPEST = 3
_WANTED = (
    "give an ALOHA, Cobot Magic, robomimic or LIBERO file, a folder of them, or a LeRobot dataset's folder."
)
_DATA_TOOLS = (
    "it is from AgileX's data_tools, whose layout is not read; "
    "convert it to LeRobot or to ALOHA's layout first."
)


def find(source: Path, ignoring: Path | None = None) -> list[Finding]:
    """In numeric order. Only numbers are read yet, and images when they are asked for."""
    if not source.exists():
        raise InputError(f"There is no file or folder {source}; check the path.")
    findings = list(_search(Place(source, ""), ignoring.resolve() if ignoring else None))
    if not findings:
        raise InputError(f"{source} holds no episodes; {_WANTED}")
    return exported.with_sidecars(findings)


def _search(place: Place, ignoring: Path | None) -> Iterator[Finding]:
    path = place.path
    try:
        if not path.is_dir():
            yield from _read_file(place)
        elif (path / SPEC_FILE).exists():
            raise InputError(
                "it is a robot-stack study; bring its demos in with `robot-stack episodes merge`."
            )
        elif (path / "arm" / "jointState").is_dir():
            raise InputError(_DATA_TOOLS)
        elif (path / folder.STAGE).exists():
            raise InputError("it is an export that was not finished; run `robot-stack export` again.")
        elif (path / "meta" / "info.json").is_file():
            yield from _read_lerobot(place)
        else:
            for child in _children(place):
                if child.path.resolve() != ignoring:
                    yield from _search(child, ignoring)
    except InputError as error:
        yield Refusal(place, str(error))
    except OSError as error:
        yield Refusal(place, f"it cannot be read ({error.strerror}); check its permissions.")


def _children(place: Place) -> Iterator[Place]:
    names = (each.name for each in place.path.iterdir() if not each.name.startswith("."))
    for path in (place.path / name for name in in_numeric_order(names)):
        if path.is_dir() and len(Path(place.name).parts) < _DEEPEST:
            yield Place(path, place.inside(path.name).name)
        elif path.suffix.lower() in _SUFFIXES:
            yield Place(path, place.inside(path.stem).name)


def _read_lerobot(place: Place) -> list[Finding]:
    extras.require("lerobot")
    from robot_stack.datasets.importers import lerobot

    return lerobot.read(place)


def _read_file(place: Place) -> list[Finding]:
    _check_is_hdf5(place.path)
    with hdf5.opened(place.path) as file:
        if aloha.matches(file):
            return [aloha.read(file, replace(place, name=place.name or place.path.stem))]
        if robomimic.matches(file):
            return robomimic.read(file, place)
        if hdf5.text(file, "format") == episode.FORMAT:
            raise InputError("it is a robot-stack episode; give its study to `robot-stack episodes merge`.")
        if "arm/jointStatePosition" in file:
            raise InputError(_DATA_TOOLS)
        raise InputError(f"it is HDF5, but has neither observations/qpos nor data/demo_N; {_WANTED}")


def _check_is_hdf5(path: Path) -> None:
    if not path.is_file():
        raise InputError(
            "it is not an ordinary file, or is a link to one that is gone; copy the file itself."
        )
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise InputError("it is empty; copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("it is a Git LFS pointer, and not the data; run `git lfs pull`.")
    if not h5py.is_hdf5(path):
        raise InputError(f"it is not an HDF5 file; {_WANTED}")
