"""Draws a random sample of a dataset's episodes, and reads only the first frame and instruction of each."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.importers import discovery, slots
from robot_stack.datasets.importers.keys import Keys
from robot_stack.datasets.importers.source_episode import ListedEpisode, ReadFailure
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study


@dataclass(frozen=True)
class EpisodeStart:
    name: str
    instruction: str
    cameras: Sequence[str]
    camera: str
    """The one of `cameras` that the frame is from."""
    jpeg: bytes | None
    """The first frame, or None if the episode has no images."""
    fingerprint: str


@dataclass(frozen=True)
class DatasetSample:
    episodes: int
    """How many the dataset has."""
    starts: list[EpisodeStart]
    copies: int
    """How many that were drawn are left out as copies of others, which would lower the diversity."""
    problems: list[str]

    @property
    def cameras(self) -> dict[str, int]:
        return dict(Counter(each.camera for each in self.starts if each.jpeg).most_common())


def sample_dataset(source: Path, most: int, cameras: Sequence[str], listener: Listener) -> DatasetSample:
    """Draws up to `most` episodes of a study or of an importable source. They are the same on every run.

    The frame is from the first of `cameras` that an episode has, or else from its overview camera.
    """
    readers, problems = _readers(source, cameras)
    rows = sorted(random.Random(0).sample(range(len(readers)), min(most, len(readers))))
    starts = []
    for done, row in enumerate(rows, 1):
        try:
            starts.append(readers[row]())
        except InputError as error:
            problems.append(str(error))
        listener(Progress(done, len(rows), f"reading {source}"))
    if not starts and problems:
        is_about_keys = any(flag in problems[0] for flag in ("--state-key", "--action-key", "--image-key"))
        how = " Those are options of `import`: import it, and audit the study that results." * is_about_keys
        raise InputError(problems[0] + how)
    if not starts:
        raise InputError(f"{source} has no demos; collect or import some.")
    firsts: dict[str, EpisodeStart] = {}
    for start in starts:
        firsts.setdefault(start.fingerprint, start)
    return DatasetSample(len(readers), list(firsts.values()), len(starts) - len(firsts), problems)


def _readers(source: Path, cameras: Sequence[str]) -> tuple[list[Callable[[], EpisodeStart]], list[str]]:
    """A function for each episode that reads its start, and the reasons why others cannot be listed."""
    if (source / SPEC_FILE).exists():
        store = Study.open(source).store
        demos = (each for each in store.kept() if not store.is_held_out(each.tags, each.derivation))
        return [partial(_of_demo, each, cameras) for each in demos], []
    listed = discovery.list_episodes(source, Keys())
    return (
        [partial(_of_listed, each, cameras) for each in listed if isinstance(each, ListedEpisode)],
        [str(each) for each in listed if isinstance(each, ReadFailure)],
    )


def _of_demo(entry: CatalogueEntry, cameras: Sequence[str]) -> EpisodeStart:
    episode = entry.open()
    recorded = episode.cameras()
    camera = next((name for name in cameras if name in recorded), entry.camera)
    jpeg = encode_jpeg(episode.image(camera)) if camera else None
    return EpisodeStart(entry.name, entry.instruction, recorded, camera, jpeg, entry.id)


def _of_listed(listed: ListedEpisode, cameras: Sequence[str]) -> EpisodeStart:
    (recording,) = discovery.read([listed])
    if isinstance(recording, ReadFailure):
        raise InputError(str(recording))
    name, jpeg = "", None
    if recording.cameras:
        name = next(
            (each for each in cameras if each in recording.cameras), slots.overview(recording.cameras)
        )
        camera = recording.cameras[name]
        try:
            with closing(camera.images()) as images:
                jpeg = camera.jpeg(next(images), "rgb")
        except InputError as error:
            raise InputError(f"{listed.location}: {error}") from None
    return EpisodeStart(
        listed.location.name,
        recording.instruction,
        list(recording.cameras),
        name,
        jpeg,
        recording.fingerprint,
    )
