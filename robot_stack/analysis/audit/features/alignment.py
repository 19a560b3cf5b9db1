"""Whether fragments line up with the instruction more than chance would have them."""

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
    """The mean over shuffles. It is far from 0 when most instructions have few demos."""
    p_value: float


def measure_alignments(cases: Sequence[tuple[Integers, Integers]]) -> list[InstructionAlignment | None]:
    """Shuffles on where none was as tight, until the p-value can stand out among this many tests."""
    found = [measure_alignment(*case, SHUFFLES) for case in cases]
    unbeaten = [place for place, each in enumerate(found) if each and each.p_value == 1 / (SHUFFLES + 1)]
    for place in unbeaten:
        needed = math.ceil(2 * len(cases) / (LEVEL * len(unbeaten)))
        if needed > SHUFFLES:
            found[place] = measure_alignment(*cases[place], needed)
    return found


def measure_alignment(fragments: Integers, tasks: Integers, shuffles: int) -> InstructionAlignment | None:
    """None where every shuffle would give the same figure."""
    if not fragments.any() or not tasks.any() or np.bincount(tasks).max() == 1:
        return None
    cells = tasks * (fragments.max() + 1)
    random = np.random.default_rng(0)
    # A shuffle keeps both marginal entropies, so the joint entropy alone decides its NMI.
    shuffled = np.array([_entropy(cells + random.permutation(fragments)) for _ in range(shuffles)])
    as_tight = int((shuffled <= _entropy(cells + fragments) + _ROUNDING).sum())
    return InstructionAlignment(
        nmi=ContingencyTable.of(fragments, tasks).nmi(),
        nmi_by_chance=max(0.0, float(2 - 2 * shuffled.mean() / (_entropy(fragments) + _entropy(tasks)))),
        p_value=(as_tight + 1) / (shuffles + 1),
    )


def beyond_chance(alignments: Sequence[InstructionAlignment | None]) -> list[bool]:
    """By Benjamini and Hochberg's rule, so that many sub-datasets do not make for false alarms."""
    tested = {place: each.p_value for place, each in enumerate(alignments) if each}
    adjusted = dict(zip(tested, false_discovery_control(list(tested.values())), strict=True))
    return [bool(adjusted.get(place, 1) <= LEVEL) for place in range(len(alignments))]


def _entropy(codes: Integers) -> float:
    return entropy_bits(np.unique(codes, return_counts=True)[1])
