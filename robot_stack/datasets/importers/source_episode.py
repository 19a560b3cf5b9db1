"""What every importer returns: one episode as its source holds it, or the reason why it cannot be read."""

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
    """True if the recorder stores frames as the camera's driver gives them, which may be BGR."""


@dataclass(frozen=True)
class Location:
    """Where an episode, or a file of episodes, is in the source."""

    path: Path
    name: str
    """Its path relative to the source, without a suffix. It is empty for the source itself."""

    def inside(self, name: str) -> "Location":
        return Location(self.path, f"{self.name}/{printable(name)}".lstrip("/"))

    @property
    def number(self) -> int | None:
        """The number at the end of its name, if there is one."""
        found = re.search(r"\d+$", self.name)
        return int(found[0]) if found else None

    def __str__(self) -> str:
        last = self.name.rpartition("/")[2]
        is_whole = last in ("", printable(self.path.stem), printable(self.path.name))
        return printable(self.path if is_whole else f"{self.path}, {last}")


@dataclass(frozen=True)
class Trajectory:
    """States or actions, with one row a step."""

    values: Floats
    columns: tuple[str, ...]

    @classmethod
    def of(cls, what: str, values: ArrayLike, columns: Sequence[str] = ()) -> "Trajectory":
        """Checks the shape and the range. Columns are numbered unless `columns` names them all."""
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

    @classmethod
    def joined(cls, what: str, parts: Sequence["Trajectory"]) -> "Trajectory":
        """The parts side by side."""
        if len(lengths := {len(part.values) for part in parts}) > 1:
            raise InputError(
                f"the parts of its {what} have {min(lengths)} to {max(lengths)} steps, so they cannot be "
                f"paired; name parts of one length with --{what}-key, or leave the episode out."
            )
        columns = [column for part in parts for column in part.columns]
        return cls.of(what, np.hstack([part.values for part in parts]), columns)

    def first(self, steps: int) -> "Trajectory":
        return Trajectory(self.values[:steps], self.columns)

    def only(self, columns: Sequence[int]) -> "Trajectory":
        return Trajectory(self.values[:, columns], tuple(self.columns[index] for index in columns))


@dataclass(frozen=True)
class SourceEpisode:
    location: Location
    layout: SourceFormat
    states: Trajectory
    actions: Trajectory
    cameras: Mapping[str, SourceCamera]
    control_mode: str
    fingerprint: str
    rate_hz: float | None = None
    instruction: str = ""
    robot: str = ""
    """The robot's name in the source. It is not trusted to tell the units."""
    exported: ExportedEpisode | None = None
    """Its entry in `sidecar`, if robot-stack exported it."""
    sidecar: Sidecar | None = None
    notes: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()
    """What was wrong with this episode and what was done, as clauses. A note names the episodes of each."""

    def __post_init__(self) -> None:
        check_length("states", len(self.states.values), len(self))
        if self.rate_hz is not None:
            check_rate(self.rate_hz)

    def __len__(self) -> int:
        return len(self.actions.values)

    @property
    def may_be_joint_targets(self) -> bool:
        """False if the format says that the actions are something else, such as end-effector poses."""
        return self.control_mode in ("joint_position", "unknown")


@dataclass(frozen=True)
class ReadFailure:
    location: Location
    reason: str

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}"


@dataclass(frozen=True)
class ListedEpisode:
    """An episode that has not been read yet, so that a large dataset can be sampled."""

    location: Location
    read: Callable[[Location], SourceEpisode]
    """Takes `location`, and may raise an InputError."""


ListResult = ListedEpisode | ReadFailure
ReadResult = SourceEpisode | ReadFailure
_Result = TypeVar("_Result")


def try_read(location: Location, read: Callable[[], _Result]) -> _Result | ReadFailure:
    """Returns `read()`, or its InputError as a `ReadFailure`, so that the other episodes are still read."""
    try:
        return read()
    except InputError as error:
        return ReadFailure(location, str(error))


def split_failures(results: Sequence[ReadResult]) -> tuple[list[SourceEpisode], list[ReadFailure]]:
    """Separates the episodes from the failures. Raises if no episode could be read."""
    recordings = [each for each in results if isinstance(each, SourceEpisode)]
    refusals = [each for each in results if isinstance(each, ReadFailure)]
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


def check_rate(rate_hz: float) -> None:
    if not SLOWEST_HZ <= rate_hz <= FASTEST_HZ:
        raise InputError(
            f"its rate is {rate_hz:g} Hz, outside {SLOWEST_HZ} to {FASTEST_HZ}; fix that number."
        )


def check_length(what: str, length: int, steps: int) -> None:
    if length != steps:
        raise InputError(
            f"it has {length} {what} for {steps} actions, so they cannot be paired; "
            "cut them to one length, or leave the episode out."
        )


def fingerprint(states: Trajectory, actions: Trajectory, others: Iterable[bytes] = ()) -> str:
    """A hash that detects duplicates. `others` tell apart episodes with equal motion, such as two views."""
    digest = hashlib.sha256()
    for part in (states.values.tobytes(), actions.values.tobytes(), *others):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def printable(name: object) -> str:
    """The name as valid text, since a file name may hold any bytes."""
    return str(name).encode(errors="replace").decode()


def in_numeric_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
