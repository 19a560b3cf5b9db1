"""Restores the tags and camera names of episodes that robot-stack exported, from their `export.json`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.datasets.exporters.sidecar import SIDECAR_FILE, ExportedEpisode, Sidecar
from robot_stack.datasets.importers.source_episode import ReadResult, SourceEpisode, try_read
from robot_stack.datasets.info import view_fingerprint

_Listing = tuple[Sidecar, dict[int | None, ExportedEpisode]]


def with_sidecars(results: Iterable[ReadResult]) -> list[ReadResult]:
    restore = partial(_restore, read=cache(_read))
    return [
        try_read(each.location, partial(restore, each)) if isinstance(each, SourceEpisode) else each
        for each in results
    ]


def _read(path: Path) -> _Listing:
    try:
        sidecar = Sidecar.read(path)
    except InputError as error:
        raise InputError(f"{error} If robot-stack did not write that file, move it away.") from None
    return sidecar, {each.episode_index: each for each in sidecar.episodes}


def _restore(recording: SourceEpisode, read: Callable[[Path], _Listing]) -> SourceEpisode:
    source = recording.location.path
    if (
        recording.exported
        or not (path := (source if source.is_dir() else source.parent) / SIDECAR_FILE).is_file()
    ):
        return recording
    sidecar, listed = read(path)
    entry = listed.get(recording.location.number)
    if entry is None or not entry.describes(recording.actions.values):
        raise InputError(
            f"it is not the episode that {SIDECAR_FILE} lists under its number, so its tags would be wrong; "
            f"export it again, or move {SIDECAR_FILE} away and give --tags."
        )
    return restored(recording, sidecar, entry)


def restored(recording: SourceEpisode, sidecar: Sidecar, entry: ExportedEpisode) -> SourceEpisode:
    """The episode with what its export says of it. Its cameras must be named by their image slots."""
    cameras = {entry.image_slots.get(name, name): each for name, each in recording.cameras.items()}
    fingerprint = view_fingerprint(entry.source, entry.camera)  # The same in every export format.
    return replace(recording, cameras=cameras, fingerprint=fingerprint, exported=entry, sidecar=sidecar)
