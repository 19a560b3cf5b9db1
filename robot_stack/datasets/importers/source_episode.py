"""One episode as its source holds it, whatever the layout."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats
from robot_stack.datasets.exporters.sidecar import ExportedEpisode, Sidecar
from robot_stack.datasets.importers.images import SourceCamera

MAX_STEPS = 1_000_000
MAX_COLUMNS = 256
MAX_MAGNITUDE = 1e9
SLOWEST_HZ, FASTEST_HZ = 1, 1000


@dataclass(frozen=True)
class SourceFormat:
    name: str
    title: str
    usual_rate_hz: float
    may_be_bgr: bool = False
    """Its recorder stores whatever the camera's driver hands over."""


@dataclass(frozen=True)
class Place:
    """Where an episode, or a file of them, stands in the source."""

    path: Path
    name: str
    """Its path below the source, without a suffix. Empty for the source itself."""

    def inside(self, name: str) -> "Place":
        return Place(self.path, f"{self.name}/{printable(name)}".lstrip("/"))

    @property
    def number(self) -> int | None:
        """The source's own number for it, which a gap in the numbering does not shift."""
        found = re.search(r"\d+$", self.name)
        return int(found[0]) if found else None

    def __str__(self) -> str:
        last = self.name.rpartition("/")[2]
        is_whole = last in ("", printable(self.path.stem), printable(self.path.name))
        return printable(self.path if is_whole else f"{self.path}, {last}")


@dataclass(frozen=True)
class Signal:
    """States or actions, with one row a step."""

    values: Floats
    columns: tuple[str, ...]

    @classmethod
    def of(cls, what: str, values: ArrayLike, columns: Sequence[str] = ()) -> "Signal":
        """Checks the numbers. Without a name for every column, the columns are numbered."""
        numbers = np.asarray(values, np.float64)
        check_shape(what, numbers.shape)
        wrong = np.argwhere(~(np.abs(numbers) <= MAX_MAGNITUDE))
        if len(wrong):
            row, column = wrong[0]
            raise InputError(
                f"{what} is {numbers[row, column]:g} in row {row}, column {column}; "
                "fix that number, or leave the episode out."
            )
        width = numbers.shape[1]
        names = columns if len(columns) == width else [f"{what}_{n}" for n in range(width)]
        return cls(numbers, tuple(names))

    def only(self, columns: Sequence[int]) -> "Signal":
        return Signal(self.values[:, columns], tuple(self.columns[index] for index in columns))


@dataclass(frozen=True)
class Exported:
    """What `robot-stack export` wrote down about an episode."""

    sidecar: Sidecar
    origin: ExportedEpisode


@dataclass(frozen=True)
class SourceEpisode:
    place: Place
    layout: SourceFormat
    states: Signal
    actions: Signal
    cameras: Mapping[str, SourceCamera]
    control_mode: str
    fingerprint: str
    rate_hz: float | None = None
    instruction: str = ""
    robot: str = ""
    """What the source calls it, which proves nothing about the units."""
    exported: Exported | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_length("states", len(self.states.values), len(self))
        if self.rate_hz is not None and not SLOWEST_HZ <= self.rate_hz <= FASTEST_HZ:
            raise InputError(
                f"its rate is {self.rate_hz:g} Hz, outside {SLOWEST_HZ} to {FASTEST_HZ}; fix that number."
            )

    def __len__(self) -> int:
        return len(self.actions.values)

    @property
    def may_be_joint_targets(self) -> bool:
        """False if the format says that the actions are something else, such as end-effector poses."""
        return self.control_mode in ("joint_position", "unknown")


@dataclass(frozen=True)
class Refusal:
    place: Place
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


Finding = SourceEpisode | Refusal
_Result = TypeVar("_Result")


def attempt(place: Place, read: Callable[[], _Result]) -> _Result | Refusal:
    """So that one bad episode does not hide the others."""
    try:
        return read()
    except InputError as error:
        return Refusal(place, str(error))


def sort_out(findings: Sequence[Finding]) -> tuple[list[SourceEpisode], list[Refusal]]:
    """Raises if nothing could be read."""
    recordings = [each for each in findings if isinstance(each, SourceEpisode)]
    refusals = [each for each in findings if isinstance(each, Refusal)]
    if not recordings:
        more = f" The other {len(refusals) - 1} cannot be read either." if refusals[1:] else ""
        raise InputError(f"{refusals[0]}{more}")
    return recordings, refusals


def check_shape(what: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not (0 < shape[0] <= MAX_STEPS and 0 < shape[1] <= MAX_COLUMNS):
        raise InputError(
            f"{what} has the shape {shape}, and should be 1 to {MAX_STEPS:,} steps of 1 to {MAX_COLUMNS} "
            "numbers; leave the episode out."
        )


def check_length(what: str, length: int, steps: int) -> None:
    if length != steps:
        raise InputError(
            f"it has {length} {what} for {steps} actions, so they cannot be paired; "
            "restore it from a copy, or leave it out."
        )


def fingerprint(states: Signal, actions: Signal, others: Iterable[bytes] = ()) -> str:
    """`others` tell apart episodes with the same motion, such as two views of one demo."""
    digest = hashlib.sha256()
    for part in (states.values.tobytes(), actions.values.tobytes(), *others):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def printable(name: object) -> str:
    """A file's name may hold bytes that are not text."""
    return str(name).encode(errors="replace").decode()


def in_numeric_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
