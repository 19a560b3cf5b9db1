"""The entropy of each named sub-dataset, and the paper's propositions for each pair of sub-datasets."""

from dataclasses import asdict, dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.design.association import ContingencyTable, entropy_bits
from robot_stack.design.columns import Column, TagColumns
from robot_stack.design.propositions import PropositionEstimates, estimates

MAX_SUBSETS = 1000
MOST_COMPARED = 8

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Subset:
    name: str
    demos: int
    entropy_bits: dict[str, float]


@dataclass(frozen=True)
class SubsetComparison:
    subsets: tuple[str, str]
    task: str
    nuisance: str
    estimates: PropositionEstimates

    @property
    def figures(self) -> tuple[float, float | None, float]:
        return self.estimates.nmi, self.estimates.proposition_3_1, self.estimates.proposition_3_2

    @property
    def remark(self) -> str:
        if self.estimates.nmi_within > 0.01:
            return "not independent inside, as both assume"
        is_exceeded = self.estimates.proposition_3_2 < self.estimates.nmi - _ROUNDING
        return "3.2 is no bound here" if is_exceeded else ""


@dataclass(frozen=True)
class Subsets:
    each: list[Subset]
    comparisons: list[SubsetComparison]
    """Only the `MOST_COMPARED` largest sub-datasets are compared."""

    def as_json(self) -> dict[str, Any]:
        propositions = [asdict(each) for each in self.comparisons]
        for proposition in propositions:
            proposition |= proposition.pop("estimates")
        return {"subsets": [asdict(each) for each in self.each], "propositions": propositions}


def compare_subsets(demos: TagColumns, groups: Column) -> Subsets:
    if len(groups.values) > MAX_SUBSETS:
        raise InputError(
            f"--by gives {len(groups.values):,} sub-datasets, and the limit is {MAX_SUBSETS:,}; name another."
        )
    rows = groups.members()
    names = sorted(rows, key=lambda name: -len(rows[name]))
    codes = {factor: column.codes for factor, column in demos.columns.items()}
    subsets, comparisons = [], []
    for name in names:
        entropies = {factor: entropy_bits(np.bincount(each[rows[name]])) for factor, each in codes.items()}
        subsets.append(Subset(name, len(rows[name]), entropies))
    for task, nuisance in product(demos.tasks, demos.nuisances):
        tables = {
            name: ContingencyTable.of(codes[task][rows[name]], codes[nuisance][rows[name]])
            for name in names[:MOST_COMPARED]
        }
        for one, other in combinations(tables, 2):
            estimated = estimates(tables[one], tables[other])
            comparisons.append(SubsetComparison((one, other), task, nuisance, estimated))
    return Subsets(subsets, comparisons)
