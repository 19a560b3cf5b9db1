"""Helps the operator to restore a paired trial's scene, in a study whose tasks list no objects' places."""

from pathlib import Path

from robot_stack.core.files import write_atomically
from robot_stack.core.images import encode_jpeg
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot


class FirstFrames:
    """Knows the first trial of each scene. Its first frames show the layout for the later trials."""

    def __init__(self, study: Study) -> None:
        self._path = study.paths.first_frame
        self._trials: dict[tuple[Cell, int], tuple[str, Path]] = {}
        """The id and file of the first trial, by the scene's cell and index."""
        for each in study.store.kept(study.paths.trials):
            self._trials.setdefault((Cell(each.tags), each.index), (each.id, each.path))
        self.trial_id: str | None = None
        """The trial whose scene is to be restored now."""

    def add(self, slot: Slot, trial: EpisodeFile) -> None:
        self._trials.setdefault((slot.cell, slot.index), (trial.info.id, trial.path))

    def show(self, slot: Slot) -> None:
        """Selects the slot's first trial, if it has had one, and saves its first frame as an image file."""
        self.trial_id, path = self._trials.get((slot.cell, slot.index), (None, None))
        if path is not None:
            trial = EpisodeFile.open(path)
            write_atomically(self._path, encode_jpeg(trial.image(trial.info.camera)))

    @property
    def guidance(self) -> str:
        return f" Restore the scene as it is in {self._path}." if self.trial_id else ""
