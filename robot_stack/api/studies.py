"""Reads a study's demos and trials from Python."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.rows import DID_NOTHING, Row, number_of
from robot_stack.core import extras
from robot_stack.core.errors import InputError, check_choice, unknown
from robot_stack.core.images import fit_square
from robot_stack.core.types import Floats, Image
from robot_stack.datasets import study as stored
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.steps import align

if TYPE_CHECKING:
    from torch.utils.data import Dataset

_MAX_IMAGE_SIZE = 4096
_MAX_RATE_HZ = 1000
_MAX_HORIZON = 10_000
_RESULT_COLUMNS = "id policy checkpoint scene instruction held_out_instruction ood success third spl length_s"


@dataclass(frozen=True)
class Step:
    time_s: float
    image: Image | None
    """The first slot's image: RGB, (height, width, 3). None in an episode without images."""
    state: Floats
    action: Floats
    images: dict[str, Image] = field(default_factory=dict)
    """The image of every slot, by the slot's name."""


class Episode:
    """A demo, with the tags that it has now."""

    def __init__(self, store: EpisodeStore, entry: CatalogueEntry, rate_hz: float) -> None:
        self._store, self._entry, self._rate_hz = store, entry, rate_hz
        self.id, self.path, self.tags = entry.id, entry.path, dict(entry.tags)
        self.instruction = entry.instruction

    @cached_property
    def _file(self) -> EpisodeFile:
        return self._store.open_entry(self._entry)

    @property
    def camera(self) -> str:
        """The camera of the first image slot."""
        return self._file.info.camera

    def __repr__(self) -> str:
        return f"<Episode {self._entry.name} {self.tags}>"

    def steps(self, *, camera: str | None = None, image_size: int | None = None) -> Iterator[Step]:
        """Evenly spaced steps. With `image_size`, each image is fitted into a square of that side.

        With `camera`, the steps hold that camera's image alone, in place of the slots'.
        """
        _check_range("image_size", image_size, _MAX_IMAGE_SIZE)
        episode = self._file
        if camera and camera not in (recorded := episode.cameras()):
            raise InputError(f"{self.path} has an {unknown('camera', camera, recorded or ['none'])}")
        aligned = align(episode, self._rate_hz, {camera: camera} if camera else None)

        def step(row: int, frames: dict[str, Image]) -> Step:
            images = {
                slot: fit_square(each, image_size) if image_size else each for slot, each in frames.items()
            }
            first = next(iter(images.values()), None)
            return Step(row / self._rate_hz, first, aligned.states[row], aligned.actions[row], images)

        return itertools.starmap(step, enumerate(aligned.images()))


class Trial(Episode):
    """A trial that counts, with the result that the report gives it."""

    def __init__(self, store: EpisodeStore, entry: CatalogueEntry, rate_hz: float, row: Row) -> None:
        super().__init__(store, entry, rate_hz)
        self._row = row
        self.policy, self.success, self.ood = row.policy, row.success, row.ood
        self.shortcut = number_of(row.shortcut)


class Study:
    """A study's demos, as they were when it was opened, and its trials. Rejected ones are left out."""

    def __init__(self, study: stored.Study, entries: list[CatalogueEntry], rate_hz: float) -> None:
        self._study, self._store, self._entries, self.rate_hz = study, study.store, entries, rate_hz
        self.episodes = [Episode(study.store, entry, rate_hz) for entry in entries]

    @cached_property
    def trials(self) -> list[Trial]:
        """They are read and scored on first use."""
        if not (entries := self._store.kept(self._study.paths.trials)):
            return []
        rows = {row.id: row for row in Assessment.of_study(self._study).rows}
        return [Trial(self._store, each, self.rate_hz, rows[each.id]) for each in entries]

    def table(self, of: Literal["trials", "demos"] = "trials") -> list[dict[str, Any]]:
        """One dict for each trial or demo, as `pandas.DataFrame` takes them."""
        check_choice("table", "kind", of, ("trials", "demos"))
        if of == "demos":
            return [
                _with_tags({"id": each.id, "instruction": each.instruction}, each) for each in self.episodes
            ]
        return [_with_tags(_result_of(each._row), each) for each in self.trials]

    def __repr__(self) -> str:
        return f"<Study of {len(self.episodes)} demos at {self.rate_hz:g} Hz>"

    def dataset(self, *, horizon: int = 1, image_size: int | None = None) -> "Dataset[dict[str, Any]]":
        """Every step of every demo as a torch dataset. Each item holds the next `horizon` actions."""
        _check_range("horizon", horizon, _MAX_HORIZON)
        _check_range("image_size", image_size, _MAX_IMAGE_SIZE)
        extras.require("policy")
        from robot_stack.api.dataset import StepDataset

        return StepDataset(
            list(map(self._store.open_entry, self._entries)), self.rate_hz, horizon, image_size
        )


def open_study(
    folder: str | os.PathLike[str], *, rate_hz: float | None = None, include_held_out: bool = False
) -> Study:
    """Opens the study in `folder`. Its steps come at the study's own rate, unless `rate_hz` is given."""
    _check_range("rate_hz", rate_hz, _MAX_RATE_HZ)
    study = stored.Study.open(Path(folder).absolute())
    if include_held_out:
        entries = study.store.kept()
    else:  # Unlike training, this also leaves out what was augmented to fill a held-out cell.
        entries = [each for each in study.store.outside_held_out() if not study.store.is_held_out(each.tags)]
    return Study(study, entries, rate_hz or study.design.rate_hz)


def _result_of(row: Row) -> dict[str, Any]:
    """Each column has one type, so a trial without a score has None in `shortcut`."""
    return {
        **{name: getattr(row, name) for name in _RESULT_COLUMNS.split()},
        "shortcut": number_of(row.shortcut),
        "did_nothing": row.shortcut == DID_NOTHING,
        "human_shortcut": number_of(row.human_score),
    }


def _with_tags(row: dict[str, Any], episode: Episode) -> dict[str, Any]:
    return row | {f"tags.{factor}": value for factor, value in episode.tags.items()}


def _check_range(name: str, value: float | None, limit: int) -> None:
    if value is not None and not 1 <= value <= limit:
        raise InputError(f"{name} is {value}; give a number from 1 to {limit}.")
