"""Orders the episodes so that the operator spends little time changing the set-up.

Cells that need the same slow set-up form a block. Collection goes in rounds, and each round records a share
of every block. So any stretch of the work has all cells in nearly their planned proportions.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise

from robot_stack.core.grouping import group_by
from robot_stack.design.cell import Cell

COSTLY_S = 10
"""A factor that takes this long to change is grouped into blocks. Faster ones alternate."""

_DEMOS_A_VISIT = 5


class Schedule:
    def __init__(self, wanted: Mapping[Cell, int], change_s: Mapping[str, float]) -> None:
        self._wanted, self._change_s = wanted, change_s
        self._costly = [name for name, seconds in change_s.items() if seconds >= COSTLY_S]
        self._blocks = group_by(wanted, lambda cell: tuple(cell[name] for name in self._costly))
        self._rounds = max(2, sum(wanted.values()) // (_DEMOS_A_VISIT * max(1, len(self._blocks))))

    def next_cell(self, counts: Mapping[Cell, int], last: Cell | None) -> Cell | None:
        """Picks the earliest unfinished round, then the quickest block to set up, then its emptiest cell."""
        choices = []
        for cells in self._blocks.values():
            missing = {cell: self._wanted[cell] - counts.get(cell, 0) for cell in cells}
            if behind := {
                cell: Fraction(-count, self._wanted[cell]) for cell, count in missing.items() if count > 0
            }:
                size = sum(self._wanted[cell] for cell in cells)
                done = size - sum(missing[cell] for cell in behind)
                cell = min(behind, key=behind.__getitem__)
                price_s = sum(self._change_s[name] for name in self._costly_changes(last, cell))
                choices.append((((2 * done + 1) * self._rounds // (2 * size), price_s, behind[cell]), cell))
        return min(choices, key=lambda choice: choice[0])[1] if choices else None

    def order(self, counts: Mapping[Cell, int], last: Cell | None) -> Iterator[Cell]:
        """The cells of the remaining episodes, in the order to record them."""
        so_far = Counter(counts)
        while (last := self.next_cell(so_far, last)) is not None:
            so_far[last] += 1
            yield last

    def _costly_changes(self, last: Cell | None, cell: Cell) -> list[str]:
        return [name for name in self._costly if last is not None and last[name] != cell[name]]

    def set_up_s(self, order: Sequence[Cell]) -> float:
        changes = (
            name for one, other in pairwise(order) for name in self._change_s if one[name] != other[name]
        )
        return sum(self._change_s[name] for name in changes)

    def shuffled_s(self, order: Sequence[Cell]) -> float:
        """The mean set-up time that the same episodes would need in a random order."""
        total_s = 0.0
        for name, seconds in self._change_s.items() if order else ():
            alike = sum(count * count for count in Counter(cell[name] for cell in order).values())
            total_s += seconds * (len(order) - alike / len(order))
        return total_s
