"""Which tasks the parts of a dataset have in common."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from robot_stack.analysis.audit.features.distances import blocks
from robot_stack.core.types import Integers
from robot_stack.design.association import ContingencyTable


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
