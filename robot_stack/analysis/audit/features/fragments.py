"""Finds fragments (clusters of first frames), and tests by permutation whether they predict the task."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import false_discovery_control

from robot_stack.analysis.audit.features import clustering
from robot_stack.analysis.audit.features.distances import sample
from robot_stack.analysis.audit.features.labels import DemoLabels, Overlap, task_overlap
from robot_stack.core.types import Integers
from robot_stack.design.association import ContingencyTable, entropy_bits
from robot_stack.vision.encoders import Vectors

SHUFFLES = 999
LEVEL = 0.05

_ROUNDING = 1e-9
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
class InstructionAlignment:
    nmi: float
    nmi_by_chance: float
    """The mean NMI over shuffles. It is far from 0 when most instructions have few demos."""
    p_value: float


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
        for group, rows in demos.groups.members().items():
            if (parts := clustering.cluster(vectors[rows])).any():
                found.append((group, parts, demos.among(rows)))
    alignments = measure_alignments([(parts, among.tasks.codes) for _, parts, among in found])
    significant, splits = beyond_chance(alignments), []
    for (name, parts, among), alignment, lines_up in zip(found, alignments, significant, strict=True):
        overlap = task_overlap(parts, among.tasks.codes)
        splits.append(Fragmentation(name, _fragments(parts, among), overlap, alignment, lines_up))
    return splits


def _fragments(parts: Integers, demos: DemoLabels) -> list[Fragment]:
    fragments = []
    for part in range(parts.max() + 1):
        rows = np.flatnonzero(parts == part)
        instructions = Counter(demos.tasks.values[code] for code in demos.tasks.codes[rows])
        fragments.append(Fragment([demos.names[row] for row in rows], dict(instructions.most_common())))
    return fragments


def measure_alignments(cases: Sequence[tuple[Integers, Integers]]) -> list[InstructionAlignment | None]:
    """Tests each case. Those that no shuffle matched get more shuffles, to allow for multiple testing."""
    found = [measure_alignment(*case, SHUFFLES) for case in cases]
    unbeaten = [place for place, each in enumerate(found) if each and each.p_value == 1 / (SHUFFLES + 1)]
    for place in unbeaten:
        needed = math.ceil(2 * len(cases) / (LEVEL * len(unbeaten)))
        if needed > SHUFFLES:
            found[place] = measure_alignment(*cases[place], needed)
    return found


def measure_alignment(fragments: Integers, tasks: Integers, shuffles: int) -> InstructionAlignment | None:
    """Tests one case. Returns None if every shuffle would give the same NMI."""
    if not fragments.any() or not tasks.any() or np.bincount(tasks).max() == 1:
        return None
    cells = tasks * (fragments.max() + 1)
    random = np.random.default_rng(0)
    # A shuffle keeps both marginal entropies, so the joint entropy alone decides its NMI.
    shuffled = np.array([_entropy(cells + random.permutation(fragments)) for _ in range(shuffles)])
    exceedances = int((shuffled <= _entropy(cells + fragments) + _ROUNDING).sum())
    return InstructionAlignment(
        nmi=ContingencyTable.of(fragments, tasks).nmi(),
        nmi_by_chance=max(0.0, float(2 - 2 * shuffled.mean() / (_entropy(fragments) + _entropy(tasks)))),
        p_value=(exceedances + 1) / (shuffles + 1),
    )


def beyond_chance(alignments: Sequence[InstructionAlignment | None]) -> list[bool]:
    """Which alignments are significant, by the Benjamini-Hochberg false discovery rate."""
    tested = {place: each.p_value for place, each in enumerate(alignments) if each}
    adjusted = dict(zip(tested, false_discovery_control(list(tested.values())), strict=True))
    return [bool(adjusted.get(place, 1) <= LEVEL) for place in range(len(alignments))]


def _entropy(codes: Integers) -> float:
    return entropy_bits(np.unique(codes, return_counts=True)[1])
