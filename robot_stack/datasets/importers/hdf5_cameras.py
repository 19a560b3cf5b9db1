"""Colour and depth images in HDF5, as arrays of pixels or as one image file for each step."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Depth
from robot_stack.datasets.importers import depth, hdf5, source_episode
from robot_stack.datasets.importers.images import RawImage, SourceCamera, check_size, is_image_file
from robot_stack.datasets.importers.keys import Candidate
from robot_stack.datasets.importers.source_episode import MAX_COLUMNS, Trajectory, check_length

_MAX_FILE_BYTES = 64 * 2**20
_GENERAL_NAMES = ("rgb", "color", "colour", "image", "images")


@dataclass
class Cameras:
    """One episode's cameras, which are checked as they are added. Their images are read later."""

    path: Path
    group: h5py.Group
    steps: int
    spare_rows: int = 0
    """How many images come after the last step, and are left out."""
    by_name: dict[str, SourceCamera] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)
    _depths_seen: set[str] = field(default_factory=set)
    _ends: list[bytes] = field(default_factory=list)

    def add(self, name: str, key: str, depth_key: str = "", *, flip: bool = False) -> None:
        images = hdf5.array(self.group, key)
        size = _pixel_size(images) if images.dtype == np.uint8 else None
        if not (size or _holds_files(images)):
            raise InputError(
                f"{images.name} is {images.dtype} of the shape {images.shape}, and neither uint8 images nor "
                "JPEG or PNG files; name the cameras to import with --image-key."
            )
        self._check(images, size)
        self._ends.append(b"".join(np.asarray(images[row]).tobytes() for row in (0, -1)))
        has_depth = depth_key and depth_key in self.group
        self.by_name[name] = SourceCamera(
            images=partial(_images, self.path, images.name, self.steps, flip),
            depths=self._depths(hdf5.array(self.group, depth_key)) if has_depth else None,
            coded_as_bgr=size is None,
        )

    def notes(self) -> list[str]:
        """What was done with depth, including any that the layout does not give to a camera."""
        unused = []

        def visit(key: str | bytes) -> None:  # A name that is not UTF-8 comes as bytes.
            is_depth = isinstance(key, str) and "depth" in key.lower() and not key.startswith("next_obs/")
            node = self.group[key] if is_depth else None
            if isinstance(node, h5py.Dataset) and node.name not in self._depths_seen:
                unused.append(str(key))

        self.group.visit(visit)
        left_out = (
            f"This layout pairs no camera with the depth in {', '.join(unused):.300}, so it is left out."
        )
        return self._notes + [left_out] * bool(unused)

    def fingerprint(self, states: Trajectory, actions: Trajectory, instruction: str) -> str:
        """A hash of the motion, the instruction, and each camera's first and last image."""
        return source_episode.fingerprint(states, actions, [instruction.encode(), *self._ends])

    def _check(self, dataset: h5py.Dataset, size: tuple[int, int] | None) -> None:
        check_length(f"images in {dataset.name}", len(dataset) - self.spare_rows, self.steps)
        if size:
            check_size(*size)
        hdf5.check_readable(dataset)

    def _depths(self, dataset: h5py.Dataset) -> Callable[[], Generator[Depth, None, None]] | None:
        self._depths_seen.add(dataset.name)
        is_array = not _holds_files(dataset)
        sides = [side for side in dataset.shape[1:] if side > 1]
        if is_array and (len(sides) < 2 or sides[2:] not in ([], [3])):
            self._notes.append(f"{dataset.name} does not hold images, so it is left out.")
            return None
        self._check(dataset, (sides[0], sides[1]) if is_array else None)
        raw = partial(_rows, self.path, dataset.name, self.steps)
        has_distances = depth.has_distances(raw)
        self._notes.append(depth.NOTE if has_distances else depth.eight_bit_note(dataset.name))
        return partial(depth.in_millimetres, raw) if has_distances else None


def names_for(keys: Sequence[str]) -> dict[str, str]:
    """A camera's name for each key: its last telling part, so `head` for `observation/head/rgb`."""

    def short(key: str) -> str:
        return next((part for part in reversed(key.split("/")) if part and part not in _GENERAL_NAMES), key)

    names = {short(key).replace("/", "_"): key for key in keys}
    return names if len(names) == len(keys) else {key.strip("/").replace("/", "_"): key for key in keys}


def candidates(group: h5py.Group) -> list[Candidate]:
    """The arrays under an episode's group that could be its state, its action or a colour camera."""
    found = []

    def visit(key: str, node: h5py.HLObject) -> None:
        if not (isinstance(node, h5py.Dataset) and node.shape and node.size):
            return
        if is_camera(node):
            found.append(Candidate(key, "images", node.shape[1:] if node.ndim == 4 else ()))
        elif node.dtype.kind in "fiub" and node.ndim <= 2 and node.size // len(node) <= MAX_COLUMNS:
            found.append(Candidate(key, "numbers", node.shape[1:]))

    group.visititems(visit)
    return found


def is_camera(dataset: h5py.Dataset) -> bool:
    if "depth" in dataset.name.lower():
        return False
    if _holds_files(dataset):
        return bool(len(dataset)) and is_image_file(_as_file(dataset[0]))
    return dataset.dtype == np.uint8 and _pixel_size(dataset) is not None


def _pixel_size(dataset: h5py.Dataset) -> tuple[int, int] | None:
    """The height and width of RGB or RGBA arrays, or of RGB arrays with their channels first."""
    match dataset.shape:
        case (_, height, width, 3 | 4) | (_, 3, height, width):
            return height, width
    return None


def _holds_files(dataset: h5py.Dataset) -> bool:
    """Whether each row could be a file: bytes that are padded with zeros, a string, or a ragged array."""
    if dataset.ndim == 2:
        return bool(dataset.dtype == np.uint8 and dataset.shape[1] <= _MAX_FILE_BYTES)
    is_string = dataset.dtype.kind in "SV" and dataset.dtype.itemsize <= _MAX_FILE_BYTES
    return dataset.ndim == 1 and (is_string or h5py.check_vlen_dtype(dataset.dtype) in (np.uint8, bytes))


def _as_file(row: Any) -> bytes:
    content = bytes(row) if isinstance(row, bytes) else row.tobytes()
    return content.rstrip(b"\0") if is_image_file(content) else content


def _images(path: Path, name: str, steps: int, flip: bool) -> Generator[RawImage, None, None]:
    for row in _rows(path, name, steps):
        if not isinstance(row, bytes):
            row = row[..., :3] if row.shape[-1] in (3, 4) else row.transpose(1, 2, 0)
            row = row[::-1] if flip else row
        yield row


def _rows(path: Path, name: str, steps: int) -> Generator[Any, None, None]:
    with hdf5.opened(path) as file:
        dataset = file[name]
        rows = islice(dataset, steps)
        yield from map(_as_file, rows) if _holds_files(dataset) else rows
