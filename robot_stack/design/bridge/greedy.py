"""A greedy search for a plan: connect the components, strengthen the weakest link, then lower the NMI."""

import numpy as np

from robot_stack.core.types import Floats, Integers
from robot_stack.design import connectivity
from robot_stack.design.bridge.space import (
    STRONG_LINK,
    PlanCost,
    SearchSpace,
    nmi_after,
    plan_cost,
    worst_nmi,
)

NEGLIGIBLE = 5e-4
"""An NMI that prints as 0.000."""

_POWER = 8
"""A step minimises the sum of each pair's NMI to this power, so that not only the worst pair improves."""
_LOCAL_SEARCH_POWER = 32
_MOST_MOVES = 300
_MOST_STEPS = 600
"""A plan with more demos than this adds several in each step."""
_PATIENCE = 3
_TIE = 1e-9


class GreedySearch:
    def __init__(self, space: SearchSpace, caps: Integers | None = None) -> None:
        """`caps` gives the most demos that each cell may get."""
        self._space, self._caps = space, caps
        self.tables, self.counts = space.tables.copy(), np.zeros(len(space), np.int64)
        self.steps: list[tuple[int, int]] = []
        """The index of the cell and the number of demos that each step added."""

    @property
    def spent(self) -> int:
        return int(self.counts.sum())

    def add(self, number: int, count: int) -> None:
        self._change(number, count)
        self.steps.append((number, count))

    def keep_first(self, steps: int) -> None:
        while len(self.steps) > steps:
            number, count = self.steps.pop()
            self._change(number, -count)

    def connect(self, budget: int, count: int = 1) -> None:
        """Adds only demos that reduce the number of components or strengthen the weakest link."""
        best, length = plan_cost(self.tables), len(self.steps)
        now, patience = best, _PATIENCE * sum(self.tables.shape[1:])
        while now.weakness and self.spent + count <= budget and len(self.steps) < length + patience:
            gains = self._space.summed(
                self._join_gains() if now.components > len(self.tables) else self._link_gains()
            )
            is_open = self._open(count)
            if (most := gains[is_open].max(initial=0)) <= 0:
                break
            self.add(self._best(is_open & (gains >= most * (1 - _TIE)), count), count)
            if (now := plan_cost(self.tables))[:2] < best[:2]:
                best, length = now, len(self.steps)
        self.keep_first(length)

    def lower_nmi(self, budget: int, target: float = 0, *, trim: bool = True) -> None:
        """Adds demos until the worst NMI reaches `target`. `trim` drops final steps that did not help."""
        structure, usable = plan_cost(self.tables)[:2], np.ones(len(self._space), bool)
        best, length = worst_nmi(self.tables), len(self.steps)
        largest_step = 1 + budget // _MOST_STEPS
        while self.spent < budget and (best > target or not trim):
            scale = max(self.spent, int(self.tables[0].sum()) // 10)
            count = min(1 + scale // _MOST_STEPS, largest_step, budget - self.spent)
            if not (is_open := usable & self._open(1)).any():
                break
            number = self._best(is_open, count)
            is_new = not self.tables.take(self._space.places[:, number]).all()
            self.add(
                number, count if self._caps is None else min(count, self._caps[number] - self.counts[number])
            )
            # New values must not form a connected component of their own.
            if is_new and trim and plan_cost(self.tables)[:2] > structure:
                usable[number] = False
                self.keep_first(len(self.steps) - 1)
            elif (now := worst_nmi(self.tables)) < best * (best > NEGLIGIBLE) or not (now and trim):
                best, length = now, len(self.steps)
                if best <= NEGLIGIBLE and trim:  # From here on only an exact 0 is worth a few more demos.
                    budget = min(budget, self.spent + self.spent // 10 + _PATIENCE)
        self.keep_first(length)

    def local_search(self) -> tuple[PlanCost, Integers]:
        """Improves the plan by moving single demos between cells. `steps` is invalid afterwards."""
        best, moves, stuck = (plan_cost(self.tables), self.counts.copy()), 0, False
        while not stuck:
            stuck = True
            for number in np.flatnonzero(self.counts)[: _MOST_MOVES - moves]:
                moves += 1
                if now := self._move(number, best[0]):
                    best, stuck = (now, self.counts.copy()) if now < best[0] else best, False
        return best

    def _move(self, source: int, bar: PlanCost) -> PlanCost | None:
        self._change(source, -1)
        scores = self._scores(1, _LOCAL_SEARCH_POWER)
        better = np.flatnonzero(scores < scores[source] * (1 - _TIE))
        for number in better[scores[better].argsort(kind="stable")[:_PATIENCE]]:
            self._change(number, 1)
            if (now := plan_cost(self.tables))[:2] <= bar[:2]:
                return now
            self._change(number, -1)
        self._change(source, 1)
        return None

    def _change(self, number: int, count: int) -> None:
        self._space.add(self.tables, number, count)
        self.counts[number] += count

    def _open(self, count: int) -> connectivity.Booleans:
        return np.ones(len(self._space), bool) if self._caps is None else self.counts + count <= self._caps

    def _scores(self, count: int, power: int) -> Floats:
        after = nmi_after(self.tables, count)
        return self._space.summed((after / max(after.max(), _TIE)) ** power)

    def _best(self, among: connectivity.Booleans, count: int) -> int:
        """The cell that lowers the NMI most. Ties go to a cell already in use, which needs no new set-up."""
        scores = np.where(among, self._scores(count, _POWER), np.inf)
        ties = np.flatnonzero(scores <= scores.min() * (1 + _TIE))
        return int(ties[(self.counts[ties] > 0).argmax()])

    def _join_gains(self) -> Floats:
        """Scores 1 for an entry that joins two components, and a little for a new value that may do so."""
        rows, columns = connectivity.groups(self.tables)
        rows, columns = rows[:, :, None], columns[:, None, :]
        allowed = np.zeros(self.tables.shape, bool)
        allowed.put(self._space.places, True)
        gains = ((rows >= 0) & (columns >= 0) & (rows != columns)) - 1.0 * ((rows < 0) & (columns < 0))
        for new, old, axis in ((rows, columns, 2), (columns, rows, 1)):
            reached = allowed & (old >= 0)
            lowest = np.where(reached, old, np.inf).min(axis, keepdims=True)
            spans = np.where(reached, old, -1).max(axis, keepdims=True) > lowest
            gains += ((new < 0) & (old >= 0)) * np.where(spans, 1e-2, 1e-4)
        return np.asarray(
            gains * np.where(connectivity.component_counts(self.tables)[:, None, None] > 1, 1, gains < 0)
        )

    def _link_gains(self) -> Floats:
        """Scores each entry by the weak cuts that it crosses, weighting the weakest most."""
        gains = np.zeros(self.tables.shape)
        for table, gain in zip(self.tables, gains, strict=True):
            found = connectivity.cheapest_cuts(table)
            weights = np.where(found.costs < STRONG_LINK, 8.0**-found.costs, 0)
            gain += (found.rows * weights) @ ~found.columns.T + (~found.rows * weights) @ found.columns.T
            gain *= table.any(axis=1, keepdims=True) & table.any(axis=0)
        return gains
