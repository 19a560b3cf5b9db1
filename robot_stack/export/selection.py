"""Which pairs of an episode and a camera leave the study, and what that makes of each cell."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from robot_stack.core.errors import InputError, unknown
from robot_stack.data.episode import Episode
from robot_stack.data.manifest import CellLabel, LabelledCell
from robot_stack.data.study import Study
from robot_stack.design.cell import Cell


@dataclass(frozen=True)
class Selection:
    only: Sequence[Cell] = ()
    """Patterns, of which a view's cell must match one. With none, every cell does."""
    all_views: bool = False
    include_held_out: bool = False


@dataclass(frozen=True)
class View:
    episode: Episode
    camera: str
    cell: Cell

    @property
    def is_second(self) -> bool:
        return self.camera != self.episode.info.camera


def select(study: Study, selection: Selection) -> tuple[list[View], int]:
    """The views to export, and how many more were left out for being in a held-out cell."""
    known = study.known_values()
    _check_patterns(selection.only, known)
    cameras = known.get(study.design.camera_factor or "", []) if selection.all_views else []
    views = [view for episode in study.episodes() for view in _views(study, episode, cameras)]
    if not views:
        raise InputError(f"{study.root} has no demos to export; record some with `robot-stack collect`.")
    matching = [view for view in views if not selection.only or view.cell.matches_any(selection.only)]
    if not matching:
        raise InputError("No demo matches --only; `robot-stack plan` shows which cells have some.")
    protected = [] if selection.include_held_out else study.design.held_out_cells
    chosen = [view for view in matching if view.cell not in protected]
    if not chosen:
        raise InputError(
            "All that is selected is in held-out cells; select more, or give --include-held-out."
        )
    for view in chosen:
        view.episode.check_piper("exported")
    return chosen, len(matching) - len(chosen)


def label_cells(study: Study, views: Sequence[View]) -> tuple[LabelledCell, ...]:
    counts = Counter(view.cell for view in views)
    seen = {view.cell for view in views if not view.is_second}

    def label(cell: Cell) -> CellLabel:
        return "seen" if cell in seen else "second_view" if counts[cell] else "unseen"

    return tuple(
        LabelledCell(factors=dict(cell), label=label(cell), count=counts[cell])
        for cell in dict.fromkeys([*study.design.base_cells, *counts, *study.design.held_out_cells])
    )


def _views(study: Study, episode: Episode, cameras: Sequence[str]) -> list[View]:
    info, cell, factor = episode.info, study.cell_of(episode), study.design.camera_factor or ""
    recorded = episode.cameras()
    others = [camera for camera in cameras if camera != info.camera and camera in recorded]
    return [
        View(episode, info.camera, cell),
        *(View(episode, camera, cell.replacing(factor, camera)) for camera in others),
    ]


def _check_patterns(patterns: Sequence[Cell], known: Mapping[str, Sequence[str]]) -> None:
    for pattern in patterns:
        for factor, value in pattern.items():
            if factor not in known:
                raise InputError(f"--only: {unknown('factor', factor, known)}")
            if value not in known[factor]:
                raise InputError(f"--only: {unknown(f'{factor} value', value, known[factor])}")
