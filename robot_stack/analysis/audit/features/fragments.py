"""The fragments (clusters of first frames) of the dataset and of each sub-dataset, with their tasks."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from robot_stack.analysis.audit.features import clustering
from robot_stack.analysis.audit.features.alignment import (
    InstructionAlignment,
    beyond_chance,
    measure_alignments,
)
from robot_stack.analysis.audit.features.distances import sample
from robot_stack.analysis.audit.features.labels import DemoLabels, Overlap, task_overlap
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
class Fragmentation:
    sub_dataset: str | None
    """None for the whole dataset."""
    fragments: list[Fragment]
    """Largest first. If no gap was found, there is a single fragment."""
    overlap: Overlap
    alignment: InstructionAlignment | None
    lines_up: bool


def find_fragmentations(vectors: Vectors, demos: DemoLabels) -> list[Fragmentation]:
    """Clusters the whole dataset, and then each sub-dataset. Those with a single fragment are left out."""
    found: list[tuple[str | None, Integers, DemoLabels]] = [(None, clustering.cluster(vectors), demos)]
    if len(demos.groups.values) > 1:
        for name, rows in demos.groups.members().items():
            if (parts := clustering.cluster(vectors[rows])).any():
                found.append((name, parts, demos.among(rows)))
    alignments = measure_alignments([(parts, among.tasks.codes) for _, parts, among in found])
    significant = beyond_chance(alignments)
    return [
        Fragmentation(
            name, _fragments(parts, among), task_overlap(parts, among.tasks.codes), alignment, lines_up
        )
        for (name, parts, among), alignment, lines_up in zip(found, alignments, significant, strict=True)
    ]


def _fragments(parts: Integers, demos: DemoLabels) -> list[Fragment]:
    fragments = []
    for part in range(parts.max() + 1):
        rows = np.flatnonzero(parts == part)
        instructions = Counter(demos.tasks.values[code] for code in demos.tasks.codes[rows])
        fragments.append(Fragment([demos.names[row] for row in rows], dict(instructions.most_common())))
    return fragments
