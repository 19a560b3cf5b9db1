"""Writes an export's files. They are staged until all are complete, so an interrupted run can resume."""

import shutil
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.workers import Workers
from robot_stack.datasets.exporters.card import DatasetCard
from robot_stack.datasets.exporters.sidecar import SIDECAR_FILE, Sidecar

STAGING_FOLDER = ".unfinished"

_LOCK = ".export.lock"
_RESUME = "and run the same command to resume"

Content = bytes | Callable[[Path], object]
"""A file's bytes, or a function that writes the file at the given path."""


@dataclass(frozen=True)
class ExportPlan:
    """The files of an export, by their path relative to its folder."""

    episodes: Mapping[str, Content]
    """Workers write these, so they must pickle."""
    metadata: Mapping[str, Content]
    entry_file: str
    """The file that a loader opens first. It is put in place last."""
    card: DatasetCard | None = None


def write_export(
    out: Path, sidecar: Sidecar, layout: ExportPlan, workers: Workers, listener: Listener
) -> int:
    """Writes the files that are missing, and returns how many those were."""
    _check_destination(out, sidecar)  # Also before locking, which would leave a file in the wrong folder.
    with files.explaining_write_errors(out, _RESUME):
        out.mkdir(parents=True, exist_ok=True)
        return _write_missing(out, sidecar, layout, workers, listener)


def _write_missing(
    out: Path, sidecar: Sidecar, layout: ExportPlan, workers: Workers, listener: Listener
) -> int:
    with files.locked(out / _LOCK, busy=f"Another export is writing to {out}; wait for it, or stop it."):
        if _check_destination(out, sidecar) != sidecar:  # Also upgrades an older export's sidecar.
            files.write_atomically(out / SIDECAR_FILE, sidecar.model_dump_json(indent=2).encode() + b"\n")
        staging = out / STAGING_FOLDER
        staging.mkdir(exist_ok=True)
        for draft in staging.glob("*.draft"):  # A stopped worker's, whose room may be needed.
            draft.unlink(missing_ok=True)

        def is_missing(name: str) -> bool:
            return not ((out / name).exists() or _staged(staging, name).exists())

        episodes = [(name, content) for name, content in layout.episodes.items() if is_missing(name)]
        metadata = [(name, content) for name, content in layout.metadata.items() if is_missing(name)]
        if (episodes or metadata) and (out / layout.entry_file).exists():
            files.commit(out / layout.entry_file, _staged(staging, layout.entry_file))
        total = len(layout.episodes)
        written = workers.map(partial(_write, staging=staging), episodes)
        for done, name in enumerate(written, total - len(episodes) + 1):
            listener(Progress(done, total, name))
        for file in metadata:
            _write(file, staging)
        for name in sorted([*layout.episodes, *layout.metadata], key=lambda name: name == layout.entry_file):
            if not (out / name).exists():
                files.commit(_staged(staging, name), out / name)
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


def _write(file: tuple[str, Content], staging: Path) -> str:
    name, content = file
    draft = staging / f"{uuid.uuid4().hex}.draft"
    try:
        # Here too, as a library's own error may not survive the way back from a worker.
        with files.explaining_write_errors(staging.parent, _RESUME):
            if isinstance(content, bytes):
                draft.write_bytes(content)
            else:
                content(draft)
        files.commit(draft, _staged(staging, name))
    finally:
        draft.unlink(missing_ok=True)
    return name
