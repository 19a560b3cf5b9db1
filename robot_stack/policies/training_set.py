"""Which demos a policy is trained on, and what that makes of each cell."""

from collections.abc import Sequence

from robot_stack.core.errors import InputError
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import LabelledCell, label_cells
from robot_stack.datasets.study import Study


def trainable(study: Study, name: str, episodes: Sequence[EpisodeFile]) -> list[EpisodeFile]:
    """Those that are not protected, for a new checkpoint called `name`."""
    folder = study.paths.checkpoint(name)
    if folder.exists():
        raise InputError(f"{folder} exists, and trials may refer to it; choose another --name.")
    chosen = [each for each in episodes if not study.store.protects(each.info.tags, each.info.derivation)]
    if not chosen:
        raise InputError(f"{study.root} has no demos to train on; record some with `robot-stack collect`.")
    for episode in chosen:
        episode.check_piper("trained on")
    return chosen


def labelled_cells(study: Study, episodes: Sequence[EpisodeFile]) -> tuple[LabelledCell, ...]:
    return label_cells(
        study.design, ((study.design.cell(each.info.tags), each.info.label) for each in episodes)
    )
