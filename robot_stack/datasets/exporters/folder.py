"""Writes an export's files. They are staged until all are complete, so an interrupted run can resume."""

import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.workers import Workers
from robot_stack.datasets.exporters.sidecar import SIDECAR_FILE, Sidecar

STAGING_FOLDER = ".unfinished"
README_FILE = "README.md"

_LOCK = ".export.lock"


@dataclass(frozen=True)
class ExportFile:
    """One file of an export."""

    name: str
    """The file's path, relative to the export's folder."""
    write: Callable[[Path], object]
    """Writes the file at the given path. For an episode's file it must pickle, as a worker runs it."""

    @classmethod
    def with_content(cls, name: str, content: bytes) -> "ExportFile":
        return cls(name, lambda path: path.write_bytes(content))


@dataclass(frozen=True)
class ExportPlan:
    episodes: Sequence[ExportFile]
    metadata: Sequence[ExportFile]
    entry_file: str
    """The file that a loader opens first. It is put in place last."""


def write_export(
    out: Path, sidecar: Sidecar, layout: ExportPlan, workers: Workers, listener: Listener
) -> int:
    """Writes the files that are missing, and returns how many those were."""
    _check_destination(out, sidecar)  # Also before locking, which would leave a file in the wrong folder.
    out.mkdir(parents=True, exist_ok=True)
    with files.locked(out / _LOCK, busy=f"Another export is writing to {out}; wait for it, or stop it."):
        if _check_destination(out, sidecar) != sidecar:  # Also upgrades an older export's sidecar.
            files.write_atomically(out / SIDECAR_FILE, sidecar.model_dump_json(indent=2).encode() + b"\n")
        staging = out / STAGING_FOLDER
        staging.mkdir(exist_ok=True)

        def missing(export_files: Sequence[ExportFile]) -> list[ExportFile]:
            return [
                p for p in export_files if not ((out / p.name).exists() or _staged(staging, p.name).exists())
            ]

        episodes, metadata = missing(layout.episodes), missing(layout.metadata)
        if (episodes or metadata) and (out / layout.entry_file).exists():
            files.commit(out / layout.entry_file, _staged(staging, layout.entry_file))
        total = len(layout.episodes)
        written = workers.map(partial(_write, staging=staging), episodes)
        for done, name in enumerate(written, total - len(episodes) + 1):
            listener(Progress(done, total, name))
        for file in metadata:
            _write(file, staging)
        for file in sorted(
            [*layout.episodes, *layout.metadata], key=lambda file: file.name == layout.entry_file
        ):
            if not (out / file.name).exists():
                files.commit(_staged(staging, file.name), out / file.name)
        shutil.rmtree(staging)
    return len(episodes) + len(metadata)


def _check_destination(out: Path, sidecar: Sidecar) -> Sidecar | None:
    """Raises unless `out` is empty or holds this same export. Returns its sidecar, if it has one."""
    files.check_can_be_folder(out)
    path = out / SIDECAR_FILE
    if path.is_file():
        found = Sidecar.read(path)
        if found.id != sidecar.id:
            raise InputError(
                f"{out} holds an export of other demos, or with other options; "
                "choose another folder, or delete that one."
            )
        return found
    if out.exists() and any(not each.name.startswith((_LOCK, f".{SIDECAR_FILE}.")) for each in out.iterdir()):
        raise InputError(f"{out} holds files that are not an export; choose a new or empty folder.")
    return None


def _staged(staging: Path, name: str) -> Path:
    """Where a finished file waits, with a suffix that no loader searches for."""
    return staging / f"{name.replace('/', '+')}.whole"


def _write(file: ExportFile, staging: Path) -> str:
    draft = staging / f"{uuid.uuid4().hex}.draft"
    file.write(draft)
    files.commit(draft, _staged(staging, file.name))
    return file.name
