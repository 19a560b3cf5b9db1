"""Which demo to record next."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from robot_stack.design.cell import Cell


@dataclass(frozen=True)
class Slot:
    """A place for one take: its cell, and its index within the cell, which seeds its scene."""

    cell: Cell
    index: int


class Plan:
    """The demos that a study wants, against those that it holds."""

    def __init__(self, wanted: Mapping[Cell, int], recorded: Iterable[Slot]) -> None:
        self.wanted = dict(wanted)
        self._indices: defaultdict[Cell, list[int]] = defaultdict(list)
        for slot in recorded:
            self.fill(slot)

    def fill(self, slot: Slot) -> None:
        self._indices[slot.cell].append(slot.index)

    def count(self, cell: Cell) -> int:
        return len(self._indices.get(cell, ()))

    @property
    def recorded(self) -> dict[Cell, int]:
        return {cell: len(indices) for cell, indices in self._indices.items()}

    @property
    def when_complete(self) -> dict[Cell, int]:
        """What each cell will hold once the plan is done."""
        return self.recorded | {cell: max(count, self.count(cell)) for cell, count in self.wanted.items()}

    @property
    def done(self) -> int:
        return sum(self.recorded.values())

    @property
    def total(self) -> int:
        return sum(self.when_complete.values())

    def goal(self, count: int | None) -> int:
        """How many demos the study holds when a run that may stop at `count` ends."""
        return self.total if count is None else min(count, self.total)

    def next_slot(self) -> Slot | None:
        """A slot in the cell that is furthest behind, so that stopping early leaves the cells level."""
        behind = [cell for cell, count in self.wanted.items() if self.count(cell) < count]
        if not behind:
            return None
        cell = min(behind, key=lambda cell: Fraction(self.count(cell), self.wanted[cell]))
        used = set(self._indices.get(cell, ()))
        return Slot(cell, next(index for index in itertools.count() if index not in used))
