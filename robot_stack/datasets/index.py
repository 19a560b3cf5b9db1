"""A short summary of each episode in a folder, cached in a file that may be deleted at any time.

A summary is reused if its file has the same size and times. A copy of a study changes the times, so it is
also reused if the bytes that it was read from are the same, which is much quicker to check than to parse.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from robot_stack import __version__
from robot_stack.core import files, traced_file
from robot_stack.core.errors import RobotStackError
from robot_stack.core.records import Record
from robot_stack.datasets.episode import EpisodeFile, checksum, damaged
from robot_stack.datasets.info import Correction, Derivation, EpisodeInfo, view_fingerprint
from robot_stack.datasets.quality_check import flaws
from robot_stack.design.spec import QualityLimits

_Signature = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class EpisodeSummary:
    """An episode's info as it was recorded, before any change in the log."""

    id: str
    tags: dict[str, str]
    index: int
    instruction: str
    camera: str
    images: dict[str, str]
    cameras: tuple[str, ...]
    """All that were recorded. It is empty for an episode that was stored without measurements."""
    outcome: str
    robot: str
    operator: str
    session: str
    unix_ns: int
    duration_s: float | None
    flaws: tuple[str, ...]
    policy: str | None
    set_aside: str | None
    fingerprint: str
    source: str | None
    is_imported: bool
    """Whether it was imported, or augmented from an episode that was."""
    start: tuple[float, ...]
    objects: tuple[str, ...]
    derivation: Derivation | None = None
    held_out_instruction: bool = False
    correction: Correction | None = None
    arm_model: str | None = None

    @classmethod
    def of(cls, info: EpisodeInfo, limits: QualityLimits) -> "EpisodeSummary":
        shown = info.derivation.objects if info.derivation else ()
        return cls(
            id=info.id,
            tags=info.tags,
            index=info.index,
            instruction=info.instruction,
            camera=info.camera,
            images=info.images,
            cameras=tuple(info.measurements.cameras) if info.measurements else (),
            outcome=info.outcome,
            robot=info.robot,
            arm_model=info.arm_model,
            operator=info.operator,
            session=info.session,
            unix_ns=info.anchor_unix_ns,
            duration_s=info.measurements.duration_s if info.measurements else None,
            flaws=tuple(flaws(info, limits)),
            policy=info.trial.policy if info.trial else None,
            set_aside=info.set_aside,
            fingerprint=info.origin.fingerprint if info.origin else view_fingerprint(info.id, info.camera),
            source=info.origin.source if info.origin else None,
            is_imported=info.origin is not None or info.clock == "nominal",
            start=info.measurements.start if info.measurements else (),
            objects=tuple(sorted(info.scene.objects if info.scene else shown)),
            derivation=info.derivation,
            held_out_instruction=info.slot.held_out_instruction,
            correction=info.correction,
        )


_Entry = tuple[_Signature, traced_file.Trace, EpisodeSummary]


class _Cache(Record):
    basis: str
    files: dict[str, _Entry]


def episode_names(folder: Path) -> list[str]:
    """The names of the episode files in a folder, in the order of recording."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (a Path for each would be slow)
    return sorted(name for name in names if name.endswith(".h5") and not name.startswith("."))


def episode_number(name: str) -> int | None:
    """The number that starts a file name such as `000012-5f0a4cc9.h5`."""
    prefix, dash, _ = name.partition("-")
    return int(prefix) if dash and prefix.isdecimal() else None


def episode_numbers(folder: Path) -> set[int]:
    return {number for number in map(episode_number, episode_names(folder)) if number is not None}


def summaries(folder: Path, limits: QualityLimits) -> dict[str, EpisodeSummary | RobotStackError]:
    """Each episode's summary by file name, or the error if the file cannot be read."""
    store, basis = folder.parent / ".cache" / folder.name, f"{__version__} {limits.model_dump_json()}"
    cached = _load(store, basis)
    current: dict[str, _Entry] = {}
    found: dict[str, EpisodeSummary | RobotStackError] = {}
    for name in episode_names(folder):
        try:
            current[name] = _unchanged(f"{folder}/{name}", cached.get(name)) or _read(folder / name, limits)
            found[name] = current[name][-1]
        except RobotStackError as error:
            found[name] = error
    if current != cached:
        _save(store, _Cache.model_construct(basis=basis, files=current))
    return found


def _unchanged(path: str, entry: _Entry | None) -> _Entry | None:
    """The entry with the file's present times, if its summary still holds."""
    if entry is None:
        return None
    signature, (known, trace, summary) = _signature(path), entry
    return (signature, trace, summary) if signature == known or traced_file.matches(path, trace) else None


def _read(path: Path, limits: QualityLimits) -> _Entry:
    signature = _signature(str(path))
    try:
        with traced_file.TracedFile(path) as file:
            info = EpisodeFile.open(path, file).info
    except OSError as error:
        raise damaged(path, error.strerror or "it cannot be opened") from None
    except OverflowError:
        raise damaged(path, "it points past its end") from None
    return signature, file.trace, EpisodeSummary.of(info, limits)


def _signature(path: str) -> _Signature:
    with suppress(OSError):  # Opening it will say what is wrong.
        status = os.stat(path)  # noqa: PTH116
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return 0, 0, 0


def _load(store: Path, basis: str) -> dict[str, _Entry]:
    with suppress(OSError, ValidationError):
        crc, _, text = store.read_bytes().partition(b"\n")
        if crc == b"%d" % checksum(text) and (cache := _Cache.model_validate_json(text)).basis == basis:
            return cache.files
    return {}


def _save(store: Path, cache: _Cache) -> None:
    text = cache.model_dump_json().encode()
    with suppress(OSError):  # A study on a full or read-only disk still opens.
        files.write_atomically(store, b"%d\n%b" % (checksum(text), text))
        (store.parent / ".gitignore").write_text("*\n")
