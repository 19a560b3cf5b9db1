"""Each demo's name, instruction and sub-dataset, and which instructions a dataset's parts share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from robot_stack.analysis.audit.features.distances import blocks
from robot_stack.core.types import Integers
from robot_stack.design.association import ContingencyTable
from robot_stack.design.columns import Column


@dataclass(frozen=True)
class DemoLabels:
    names: list[str]
    tasks: Column
    groups: Column

    def among(self, rows: Integers) -> "DemoLabels":
        return DemoLabels([self.names[row] for row in rows], self.tasks.rows(rows), self.groups.rows(rows))


def tasks_of(instructions: Iterable[str]) -> Column:
    """Instructions that differ only in case, spacing or a full stop are one task, as first spelled."""
    spellings: dict[str, str] = {}
    return Column.of(
        spellings.setdefault(" ".join(text.casefold().split()).rstrip(". "), text) for text in instructions
    )


@dataclass(frozen=True)
class Overlap:
    tasks: int
    shared_tasks: int
    """The number of tasks that appear in more than one part."""
    pairs: int
    overlapping_pairs: int
    components: int
    """The number of sets of parts that no chain of shared tasks connects."""
    weakest_link: int | None


def task_overlap(parts: Integers, tasks: Integers) -> Overlap:
    """Takes each demo's part and task, both numbered from 0 without gaps."""
    has = csr_matrix((np.ones(len(parts), bool), (parts, tasks)))
    count = has.shape[0]
    ordered_pairs = sum((has[block] @ has.T).nnz for block in blocks(count)) - count
    table = ContingencyTable.of(tasks, parts)
    return Overlap(
        tasks=has.shape[1],
        shared_tasks=int((has.getnnz(axis=0) > 1).sum()),
        pairs=math.comb(count, 2),
        overlapping_pairs=ordered_pairs // 2,
        components=table.components(),
        weakest_link=table.weakest_link(),
    )
