"""Which demo to record next."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from robot_stack.design.cell import Cell
from robot_stack.design.schedule import Schedule


@dataclass(frozen=True)
class Slot:
    """One planned episode: its cell, and its index within the cell, which seeds its scene."""

    cell: Cell
    index: int
    held_out_instruction: bool = False
    """A trial with a phrasing that no demo has. It repeats the scene of the ordinary trial at its index."""


class Plan:
    """The number of demos that a study wants in each cell, and the slots that are already recorded."""

    def __init__(
        self,
        wanted: Mapping[Cell, int],
        recorded: Iterable[Slot],
        change_s: Mapping[str, float] | None = None,
    ) -> None:
        self.wanted = dict(wanted)
        self.schedule = Schedule(self.wanted, change_s or {})
        self.last: Cell | None = None
        """The cell of the latest demo, which is probably still set up."""
        self._indices: defaultdict[Cell, list[int]] = defaultdict(list)
        for slot in recorded:
            self.fill(slot)

    def fill(self, slot: Slot) -> None:
        self._indices[slot.cell].append(slot.index)
        self.last = slot.cell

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
        if (cell := self.schedule.next_cell(self.recorded, self.last)) is None:
            return None
        used = set(self._indices.get(cell, ()))
        return Slot(cell, next(index for index in itertools.count() if index not in used))
