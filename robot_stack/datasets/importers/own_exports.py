"""Restores the tags and camera names of episodes that robot-stack exported, from their `export.json`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.datasets.exporters.sidecar import IMAGE_NAME, SIDECAR_FILE, Sidecar
from robot_stack.datasets.importers.source_episode import ExportRecord, ReadResult, SourceEpisode, try_read
from robot_stack.datasets.info import view_fingerprint


def with_sidecars(results: Iterable[ReadResult]) -> list[ReadResult]:
    read = cache(_read)

    def described(recording: SourceEpisode) -> SourceEpisode:
        source = recording.location.path
        path = (source if source.is_dir() else source.parent) / SIDECAR_FILE
        return _restore(recording, read(path)) if path.is_file() else recording

    return [
        try_read(each.location, partial(described, each)) if isinstance(each, SourceEpisode) else each
        for each in results
    ]


def _read(path: Path) -> dict[int | None, ExportRecord]:
    try:
        sidecar = Sidecar.read(path)
    except InputError as error:
        raise InputError(f"{error} If robot-stack did not write that file, move it away.") from None
    return {origin.episode_index: ExportRecord(sidecar, origin) for origin in sidecar.episodes}


def _restore(recording: SourceEpisode, listed: dict[int | None, ExportRecord]) -> SourceEpisode:
    exported = listed.get(recording.location.number)
    if exported is None or not exported.origin.describes(recording.actions.values):
        raise InputError(
            f"it is not the episode that {SIDECAR_FILE} lists under its number, so its tags would be wrong; "
            f"export it again, or move {SIDECAR_FILE} away and give --tags."
        )
    origin = exported.origin
    return replace(
        recording,
        cameras={
            origin.camera if name == IMAGE_NAME else name: each for name, each in recording.cameras.items()
        },
        # The same view must have the same fingerprint in every export format.
        fingerprint=view_fingerprint(origin.source, origin.camera),
        exported=exported,
    )
