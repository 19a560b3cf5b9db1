"""Selects the views to export. A view is one episode, with a camera for each of its image slots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from robot_stack.core.errors import InputError, check_choice
from robot_stack.core.grouping import group_by
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.manifest import CellLabel
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import MAIN_IMAGE
from robot_stack.design.spec import Design


@dataclass(frozen=True)
class ViewFilter:
    only: Sequence[Cell] = ()
    """A view's cell must match one of these patterns. If there are none, every cell is selected."""
    all_views: bool = False
    include_held_out: bool = False
    episodes: Sequence[EpisodeFile] | None = None
    """The demos to select from, in their order. The default is all of the study's."""


@dataclass(frozen=True)
class CameraView:
    episode: EpisodeFile
    camera: str
    """The camera that tells this view from the episode's others."""
    cell: Cell
    image_slots: Mapping[str, str]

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
    episodes = store.demos() if selection.episodes is None else selection.episodes
    made = {  # Second views that `augment` has made episodes of.
        (each.info.derivation.source, each.info.cell)
        for each in episodes
        if each.info.derivation and each.info.label == "second_view"
    }
    views = [view for episode in episodes for view in _views(store.design, episode, cameras)]
    views = [view for view in views if (view.episode.info.id, view.cell) not in made]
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
        view.episode.check_piper("exported", two_arms=True)
    return _with_shared_slots(chosen), len(matching) - len(chosen)


def cameras_left_out(views: Sequence[CameraView]) -> Counter[str]:
    """For each camera, how many of the exported demos have images from it that the export lacks."""
    left_out: Counter[str] = Counter()
    for of_demo in group_by(views, lambda view: view.episode.info.id).values():
        exported = {camera for view in of_demo for camera in view.image_slots.values()}
        left_out.update(camera for camera in of_demo[0].episode.cameras() if camera not in exported)
    return left_out


def _views(design: Design, episode: EpisodeFile, cameras: Sequence[str]) -> list[CameraView]:
    info, cell, factor = episode.info, design.cell(episode.info.tags), design.camera_factor or ""
    slots, recorded = info.image_slots, episode.cameras()
    swapped = next((slot for slot, name in design.slot_factors.items() if name == factor), MAIN_IMAGE)
    others = [camera for camera in cameras if camera not in slots.values() and camera in recorded]
    return [
        CameraView(episode, info.camera, cell, slots),
        *(
            CameraView(episode, each, cell.replacing(factor, each), slots | {swapped: each})
            for each in others
        ),
    ]


def _with_shared_slots(views: Sequence[CameraView]) -> list[CameraView]:
    """Keeps the image slots that every view has, as all episodes of a dataset have the same features."""
    shared = list(views[0].image_slots)
    for view in views:
        if not (shared := [slot for slot in shared if slot in view.image_slots]):
            raise InputError(
                f"{view.episode.path} has the images {', '.join(view.image_slots)}, and earlier demos have "
                "none of those; name the cameras to export under `images` in study.yaml."
            )
    return [replace(view, image_slots={slot: view.image_slots[slot] for slot in shared}) for view in views]
