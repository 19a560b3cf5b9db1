"""The fragments of the whole dataset and of each sub-dataset, and the tasks that go with them."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.audit.features import clustering
from robot_stack.audit.features.alignment import Alignment, beyond_chance, measure_alignment
from robot_stack.audit.features.distances import sample
from robot_stack.audit.features.labels import Demos
from robot_stack.audit.features.overlap import Overlap, task_overlap
from robot_stack.core.types import Integers
from robot_stack.vision.encoders import Vectors

_EXAMPLES = 3


@dataclass(frozen=True)
class Fragment:
    episodes: list[str]
    instructions: dict[str, int]
    """How many demos have each, commonest first."""

    @property
    def examples(self) -> list[str]:
        return [self.episodes[row] for row in sample(len(self.episodes), _EXAMPLES)]


@dataclass(frozen=True)
class Split:
    sub_dataset: str | None
    """None for the whole dataset."""
    fragments: list[Fragment]
    """Largest first. There is one where no gap was found."""
    overlap: Overlap
    alignment: Alignment | None
    lines_up: bool = False


def find_splits(vectors: Vectors, demos: Demos) -> list[Split]:
    """The whole dataset, then each sub-dataset that has fragments."""
    splits = [_describe(None, clustering.cluster(vectors), demos)]
    if len(demos.groups.names) > 1:
        for name, rows in demos.groups.members().items():
            if (parts := clustering.cluster(vectors[rows])).any():
                splits.append(_describe(name, parts, demos.among(rows)))
    verdicts = beyond_chance([split.alignment for split in splits])
    return [replace(split, lines_up=verdict) for split, verdict in zip(splits, verdicts, strict=True)]


def _describe(sub_dataset: str | None, parts: Integers, demos: Demos) -> Split:
    fragments = []
    for part in range(parts.max() + 1):
        rows = np.flatnonzero(parts == part)
        instructions = Counter(demos.tasks.names[code] for code in demos.tasks.codes[rows])
        fragments.append(Fragment([demos.names[row] for row in rows], dict(instructions.most_common())))
    tasks = demos.tasks.codes
    return Split(sub_dataset, fragments, task_overlap(parts, tasks), measure_alignment(parts, tasks))
