"""Helpers for the HDF5 importers: open an untrusted file, and read its arrays within size limits."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from robot_stack.core.errors import InputError, one_line
from robot_stack.datasets.importers.source_episode import Trajectory, check_shape

SUFFIXES = (".hdf5", ".h5", ".hdf")

_INSTRUCTIONS = ("instruction", "language_raw", "language_instruction")
_FILE_SUFFIXES = (".npy", ".json", ".pt", ".txt")
_MISSING_PLUGIN = re.compile("plugin|required filter|can't open directory")


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    with reading(), h5py.File(path, "r", locking=False) as file:
        yield file


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(
            f"it holds a wrong value ({one_line(error):.120}); fix that, or leave it out."
        ) from None
    except (OSError, KeyError, RuntimeError) as error:
        if "truncated file" in str(error):
            raise InputError("it is cut short, as by a copy that was interrupted; copy it again.") from None
        if _MISSING_PLUGIN.search(str(error)):
            raise InputError(
                "it is compressed with an HDF5 plugin; install hdf5plugin and set HDF5_PLUGIN_PATH to its "
                "`plugins` folder, or save the file with gzip."
            ) from None
        raise InputError(
            f"it is damaged ({one_line(error):.120}). If the original opens, copy it again; or else leave "
            "it out."
        ) from None


def contains(path: Path, name: str) -> bool:
    """Whether `path` is an HDF5 file with a group or dataset of this name."""
    if not h5py.is_hdf5(path):
        return False
    with opened(path) as file:
        return name in file


def text(node: h5py.HLObject, attribute: str) -> str:
    return _first_text(node.attrs.get(attribute, ""))


def instruction(group: h5py.Group) -> str:
    """The text of an attribute or a dataset with a usual name. Of several texts, it is the first."""
    for name in _INSTRUCTIONS:
        found, dataset = text(group, name), group.get(name)
        if (
            not found
            and isinstance(dataset, h5py.Dataset)
            and dataset.size
            and h5py.check_string_dtype(dataset.dtype)
        ):
            found = _first_text(dataset[(0,) * dataset.ndim])
        if found and not found.endswith(_FILE_SUFFIXES):  # AgileX's data_tools store a file's name there.
            return found
    return ""


def _first_text(value: object) -> str:
    first = next(iter(np.ravel(np.asarray(value, object))), "")
    return (first.decode() if isinstance(first, bytes) else str(first)).strip()


def members(group: h5py.Group, name: str) -> list[str]:
    """The names in a subgroup. There are none if there is no such subgroup."""
    inner = group.get(name)
    return list(inner) if isinstance(inner, h5py.Group) else []


def array(group: h5py.Group, name: str) -> h5py.Dataset:
    dataset = group.get(name)
    if not isinstance(dataset, h5py.Dataset) or not dataset.shape:
        raise InputError(
            f"it has no array {name!r}; name another with --state-key, --action-key or --image-key, which "
            "--preview FILE.png lists, or leave the episode out."
        )
    if dataset.is_virtual or dataset.external:  # HDF5 reads zeros where the other file is missing.
        raise InputError(f"{dataset.name} is kept in another file; save it with its data inside.")
    return dataset


def trajectory(group: h5py.Group, name: str, columns: Sequence[str] = (), prefix: str = "") -> Trajectory:
    """An array with a row or a single number for each step. Unnamed columns are numbered after `prefix`."""
    dataset = array(group, name)
    shape = (*dataset.shape, 1) if dataset.ndim == 1 else dataset.shape
    check_shape(name, shape)
    if dataset.dtype.kind not in "fiub":
        raise InputError(f"{name} does not hold numbers; leave the episode out.")
    check_readable(dataset)
    return Trajectory.of(prefix or name.rpartition("/")[2], dataset[:].reshape(shape), columns)


def named(group: h5py.Group, what: str, keys: Sequence[str]) -> Trajectory:
    """The arrays `keys` side by side. Each column has its whole key in its name, which may tell the arm."""
    return Trajectory.joined(what, [trajectory(group, key, prefix=key.strip("/")) for key in keys])


def check_readable(dataset: h5py.Dataset) -> None:
    """Raises if parts were never written, since they would read as zeros. It reads none of the data."""
    if not dataset.id.get_storage_size():
        raise InputError(
            f"{dataset.name} was never filled, as when a recorder dies while saving; leave it out."
        )
    if not dataset.chunks:
        return
    needed = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    if (written := dataset.id.get_num_chunks()) < needed:
        raise InputError(
            f"{dataset.name} declares {len(dataset):,} steps, but only {written:,} of its {needed:,} chunks "
            "were written, as when a recorder stops early; cut it to the steps it has, or leave it out."
        )
