"""Selects the views to export. A view is one episode as one of its cameras saw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.manifest import CellLabel
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design


@dataclass(frozen=True)
class ViewFilter:
    only: Sequence[Cell] = ()
    """A view's cell must match one of these patterns. If there are none, every cell is selected."""
    all_views: bool = False
    include_held_out: bool = False


@dataclass(frozen=True)
class CameraView:
    episode: EpisodeFile
    camera: str
    cell: Cell

    @property
    def cells(self) -> list[Mapping[str, str]]:
        """The view's cell and, if the episode is augmented, its source's cell."""
        made = self.episode.info.derivation
        return [self.cell, made.source_tags] if made else [self.cell]

    @property
    def label(self) -> CellLabel:
        return "second_view" if self.camera != self.episode.info.camera else self.episode.info.label


def select(store: EpisodeStore, selection: ViewFilter) -> tuple[list[CameraView], int]:
    """The views to export, and how many more were left out for being in a held-out cell."""
    known = store.known_values()
    for pattern in selection.only:
        for factor, value in pattern.items():
            check_choice("--only", "factor", factor, known)
            check_choice("--only", f"{factor} value", value, known[factor])
    cameras = known.get(store.design.camera_factor or "", []) if selection.all_views else []
    episodes = store.demos()
    made = {  # Second views that `augment` has made episodes of.
        (each.info.derivation.source, each.info.camera)
        for each in episodes
        if each.info.derivation and each.info.label == "second_view"
    }
    views = [view for episode in episodes for view in _views(store.design, episode, cameras)]
    views = [view for view in views if (view.episode.info.id, view.camera) not in made]
    if not views:
        raise InputError(
            f"{store.paths.root} has no demos to export; record some with `robot-stack collect`."
        )
    matching = [view for view in views if not selection.only or view.cell.matches_any(selection.only)]
    if not matching:
        raise InputError("No demo matches --only; `robot-stack plan` shows which cells have some.")
    protected = [] if selection.include_held_out else store.design.held_out_cells
    chosen = [view for view in matching if not any(tags in protected for tags in view.cells)]
    if not chosen:
        raise InputError(
            "All that is selected is in held-out cells; select more, or give --include-held-out."
        )
    for view in chosen:
        view.episode.check_piper("exported")
    return chosen, len(matching) - len(chosen)


def _views(design: Design, episode: EpisodeFile, cameras: Sequence[str]) -> list[CameraView]:
    info, cell, factor = episode.info, design.cell(episode.info.tags), design.camera_factor or ""
    recorded = episode.cameras()
    others = [camera for camera in cameras if camera != info.camera and camera in recorded]
    return [
        CameraView(episode, info.camera, cell),
        *(CameraView(episode, camera, cell.replacing(factor, camera)) for camera in others),
    ]
