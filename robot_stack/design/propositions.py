"""The paper's propositions 3.1 and 3.2, which estimate the NMI of two sub-datasets that are mixed evenly."""

from dataclasses import dataclass

import numpy as np

from robot_stack.core.types import Integers
from robot_stack.design.association import ContingencyTable, entropy_bits


@dataclass(frozen=True)
class PropositionEstimates:
    diversity: float
    """The sum of both factors' entropies in both sub-datasets, in bits."""
    interleave: float
    """How much the sub-datasets overlap: 0 when they share no value, and 4 when they share all."""
    proposition_3_1: float | None
    """None if the sub-datasets share a value, as the proposition then does not apply."""
    proposition_3_2: float
    """The paper calls this an upper bound on the NMI, but it is not always one."""
    nmi: float
    """The exact NMI of the even mixture."""
    nmi_within: float
    """The larger NMI within either sub-dataset. Both propositions assume that it is 0."""


def estimates(first: ContingencyTable, second: ContingencyTable) -> PropositionEstimates:
    """Both propositions for two sub-datasets, whose tables must use the same codes."""
    margins = ((first.task_counts, second.task_counts), (first.nuisance_counts, second.nuisance_counts))
    diversity = sum(entropy_bits(counts) for pair in margins for counts in pair)
    interleave = sum(_shared_mass(*pair) for pair in margins)
    apart = max(0.0, 4 - interleave)
    return PropositionEstimates(
        diversity=diversity,
        interleave=interleave,
        proposition_3_1=4 / (diversity + 4) if interleave == 0 else None,
        proposition_3_2=apart / (diversity + apart) if apart else 0.0,
        nmi=_even_mixture(first, second).nmi(),
        nmi_within=max(first.nmi(), second.nmi()),
    )


def _shared_mass(one: Integers, other: Integers) -> float:
    shared = np.intersect1d(one.nonzero()[0], other.nonzero()[0])
    return float(one[shared].sum() / one.sum() + other[shared].sum() / other.sum())


def _even_mixture(first: ContingencyTable, second: ContingencyTable) -> ContingencyTable:
    both = np.hstack([(each.tasks, each.nuisances) for each in (first, second)])
    pairs, places = np.unique(both, axis=1, return_inverse=True)
    weights = np.hstack([first.counts * second.counts.sum(), second.counts * first.counts.sum()])
    return ContingencyTable(pairs[0], pairs[1], np.bincount(places.ravel(), weights).astype(np.int64))
