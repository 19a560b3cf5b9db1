"""Which demos a policy is trained on, and what that makes of each cell."""

from collections import Counter
from collections.abc import Sequence

from robot_stack.core.errors import InputError
from robot_stack.data.episode import Episode
from robot_stack.data.manifest import LabelledCell
from robot_stack.data.study import Study


def trainable(study: Study, name: str, episodes: Sequence[Episode]) -> list[Episode]:
    """Those outside the held-out cells, for a new checkpoint called `name`."""
    folder = study.checkpoint_dir(name)
    if folder.exists():
        raise InputError(f"{folder} exists, and trials may refer to it; choose another --name.")
    held_out = study.design.held_out_cells
    chosen = [episode for episode in episodes if study.cell_of(episode) not in held_out]
    if not chosen:
        raise InputError(f"{study.root} has no demos to train on; record some with `robot-stack collect`.")
    for episode in chosen:
        episode.check_piper("trained on")
    return chosen


def labelled_cells(study: Study, episodes: Sequence[Episode]) -> tuple[LabelledCell, ...]:
    seen = Counter(study.cell_of(episode) for episode in episodes)
    return tuple(
        LabelledCell(factors=dict(cell), label="seen" if seen[cell] else "unseen", count=seen[cell])
        for cell in dict.fromkeys([*study.design.base_cells, *seen, *study.design.held_out_cells])
    )
