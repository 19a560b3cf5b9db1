"""A permutation test of whether the fragments (clusters of first frames) predict the instruction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import false_discovery_control

from robot_stack.core.types import Integers
from robot_stack.design.association import ContingencyTable, entropy_bits

SHUFFLES = 999
LEVEL = 0.05

_ROUNDING = 1e-9


@dataclass(frozen=True)
class InstructionAlignment:
    nmi: float
    nmi_by_chance: float
    """The mean NMI over shuffles. It is far from 0 when most instructions have few demos."""
    p_value: float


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
