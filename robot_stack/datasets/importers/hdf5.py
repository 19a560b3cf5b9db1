"""Helpers for the HDF5 importers: open an untrusted file, and read its arrays within size limits."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robot_stack.core.errors import InputError, one_line
from robot_stack.datasets.importers import source_episode
from robot_stack.datasets.importers.images import RawImage, SourceCamera, check_size
from robot_stack.datasets.importers.source_episode import Trajectory, check_length, check_shape

SUFFIXES = (".hdf5", ".h5", ".hdf")

_MAX_JPEG_BYTES = 64 * 2**20


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    with reading(), h5py.File(path, "r", locking=False) as file:
        yield file


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        if "truncated file" in str(error):
            raise InputError("it is cut short, as by a copy that was interrupted; copy it again.") from None
        raise InputError(f"it is damaged ({one_line(error):.120}); restore it from a copy.") from None


def contains(path: Path, name: str) -> bool:
    """Whether `path` is an HDF5 file with a group or dataset of this name."""
    if not h5py.is_hdf5(path):
        return False
    with opened(path) as file:
        return name in file


def text(node: h5py.HLObject, attribute: str) -> str:
    value = node.attrs.get(attribute, "")
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


def datasets(group: h5py.Group, name: str) -> dict[str, h5py.Dataset]:
    """The datasets in a subgroup, by name. It is empty if there is no such subgroup."""
    inner = group.get(name)
    return {key: array(inner, key) for key in inner} if isinstance(inner, h5py.Group) else {}


def array(group: h5py.Group, name: str) -> h5py.Dataset:
    dataset = group.get(name)
    if not isinstance(dataset, h5py.Dataset) or not dataset.shape:
        raise InputError(f"it has no array {name!r}; restore it from a copy, or leave it out.")
    if dataset.is_virtual or dataset.external:  # HDF5 reads zeros where the other file is missing.
        raise InputError(f"{dataset.name} is kept in another file; save it with its data inside.")
    return dataset


def trajectory(group: h5py.Group, name: str, columns: Sequence[str] = ()) -> Trajectory:
    dataset = array(group, name)
    check_shape(name, dataset.shape)
    if dataset.dtype.kind not in "fiu":
        raise InputError(f"{name} does not hold numbers; leave the episode out.")
    _check_filled(dataset, name)
    return Trajectory.of(name.rpartition("/")[2], dataset[:], columns)


def _check_filled(dataset: h5py.Dataset, name: str) -> None:
    if not dataset.id.get_storage_size():  # It would read as zeros.
        raise InputError(f"{name} was never filled, as when a recorder dies while saving; leave it out.")


def camera(
    path: Path, images: h5py.Dataset, steps: int, depths: h5py.Dataset | None = None, *, flip: bool = False
) -> SourceCamera:
    """A camera from a dataset of raw images, or of JPEGs that are padded with zeros."""
    check_length(f"images in {images.name}", len(images), steps)
    if images.dtype == np.uint8 and images.shape[3:] == (3,):
        check_size(*images.shape[1:3])
    elif not (images.dtype == np.uint8 and images.ndim == 2 and images.shape[1] <= _MAX_JPEG_BYTES):
        raise InputError(
            f"{images.name} is {images.dtype} of the shape {images.shape}; "
            "store it as uint8, of (steps, height, width, 3) or as padded JPEGs."
        )
    _check_filled(images, images.name)
    if depths is not None:
        check_length(f"images in {depths.name}", len(depths), steps)
        if depths.dtype != np.uint16 or depths.ndim != 3:
            raise InputError(
                f"{depths.name} is {depths.dtype} of the shape {depths.shape}; "
                "store it as uint16, of (steps, height, width)."
            )
        check_size(*depths.shape[1:])
    return SourceCamera(
        images=partial(_images, path, images.name, flip),
        depths=None if depths is None else partial(_rows, path, depths.name),
        coded_as_bgr=images.ndim == 2,
    )


def fingerprint(
    states: Trajectory, actions: Trajectory, instruction: str, cameras: Mapping[str, h5py.Dataset]
) -> str:
    """A hash of the motion, the instruction, and each camera's first and last image."""
    ends = (images[0].tobytes() + images[-1].tobytes() for images in cameras.values())
    return source_episode.fingerprint(states, actions, [instruction.encode(), *ends])


def _images(path: Path, name: str, flip: bool) -> Generator[RawImage, None, None]:
    for row in _rows(path, name):
        if row.ndim == 1:
            yield row.tobytes().rstrip(b"\0")
        else:
            yield row[::-1] if flip else row


def _rows(path: Path, name: str) -> Generator[Any, None, None]:
    with opened(path) as file:
        yield from file[name]
