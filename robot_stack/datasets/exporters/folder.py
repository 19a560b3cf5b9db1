"""Fills an export's folder. Files wait under other names until all are whole, so a rerun can resume."""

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

STAGE = ".unfinished"
README_FILE = "README.md"

_LOCK = ".export.lock"


@dataclass(frozen=True)
class Piece:
    """One file of an export."""

    name: str
    """Its path under the export's folder."""
    write: Callable[[Path], object]
    """Writes it at the path given. That of an episode's file goes to another process, so it must pickle."""

    @classmethod
    def holding(cls, name: str, content: bytes) -> "Piece":
        return cls(name, lambda path: path.write_bytes(content))


@dataclass(frozen=True)
class ExportFormat:
    episodes: Sequence[Piece]
    metadata: Sequence[Piece]
    entrance: str
    """The file that a loader opens first. It is the last to appear."""


def fill(out: Path, sidecar: Sidecar, layout: ExportFormat, workers: Workers, listener: Listener) -> int:
    """Writes the files that are missing, and returns how many those were."""
    _check_ours(out, sidecar)  # Before the lock too, which would leave a file in a stranger's folder.
    out.mkdir(parents=True, exist_ok=True)
    with files.locked(out / _LOCK, busy=f"Another export is writing to {out}; wait for it, or stop it."):
        if _check_ours(out, sidecar) != sidecar:  # An earlier export gains what an import needs.
            files.write_atomically(out / SIDECAR_FILE, sidecar.model_dump_json(indent=2).encode() + b"\n")
        stage = out / STAGE
        stage.mkdir(exist_ok=True)

        def missing(pieces: Sequence[Piece]) -> list[Piece]:
            return [p for p in pieces if not ((out / p.name).exists() or _staged(stage, p.name).exists())]

        episodes, metadata = missing(layout.episodes), missing(layout.metadata)
        if (episodes or metadata) and (out / layout.entrance).exists():
            files.commit(out / layout.entrance, _staged(stage, layout.entrance))
        total = len(layout.episodes)
        written = workers.map(partial(_write, stage=stage), episodes)
        for done, name in enumerate(written, total - len(episodes) + 1):
            listener(Progress(done, total, name))
        for piece in metadata:
            _write(piece, stage)
        for piece in sorted(
            [*layout.episodes, *layout.metadata], key=lambda piece: piece.name == layout.entrance
        ):
            if not (out / piece.name).exists():
                files.commit(_staged(stage, piece.name), out / piece.name)
        shutil.rmtree(stage)
    return len(episodes) + len(metadata)


def _check_ours(out: Path, sidecar: Sidecar) -> Sidecar | None:
    """Returns the sidecar that is there already."""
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


def _staged(stage: Path, name: str) -> Path:
    """With a suffix that no loader searches for."""
    return stage / f"{name.replace('/', '+')}.whole"


def _write(piece: Piece, stage: Path) -> str:
    draft = stage / f"{uuid.uuid4().hex}.draft"
    piece.write(draft)
    files.commit(draft, _staged(stage, piece.name))
    return piece.name
