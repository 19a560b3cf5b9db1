"""The operator's set-up time for a bridge, and the search for a quicker bridge of nearly equal effect."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from robot_stack.core.types import Integers
from robot_stack.design.bridge.space import SearchSpace, plan_cost, worst_nmi
from robot_stack.design.cell import Cell
from robot_stack.design.connectivity import Booleans
from robot_stack.design.schedule import Schedule

NMI_SLACK = 0.02
"""A quicker plan may leave the worst NMI this much higher, but may not lose over a tenth of the gain."""
SIZE_SLACK = 0.05
"""The share of further demos that it may need."""

_MOST_REPLANS = 30
_MOST_TIMED = 1000
"""The time of a plan with more demos is extrapolated from the first of them."""


@dataclass(frozen=True)
class SetUp:
    change_s: Mapping[str, float] = field(default_factory=dict)
    current: Cell | None = None
    """The cell of the latest demo, which is probably still set up."""

    def seconds(self, space: SearchSpace, counts: Integers) -> float:
        """The time that the changes between a plan's demos take, in the order that `collect` uses."""
        if not (any(self.change_s.values()) and counts.any()):
            return 0.0
        schedule = Schedule(
            {space.cell(n): int(counts[n]) for n in np.flatnonzero(counts).tolist()}, self.change_s
        )
        order = list(islice(schedule.order({}, self.current), _MOST_TIMED))
        first_s = schedule.set_up_s([self.current or order[0], order[0]])
        return first_s + schedule.set_up_s(order) * int(counts.sum()) / len(order)


def quickest_alike(
    space: SearchSpace,
    best: Integers,
    replan: Callable[[SearchSpace], Integers],
    set_up: SetUp,
    target: float | None = None,
) -> Integers:
    """The plan with the least set-up time among those found to be nearly as good as `best`.

    It plans again with fewer cells to choose from, for as long as that saves time.
    """
    bar = plan_cost(space.tables_with(best))
    highest_nmi = bar.nmi + min(NMI_SLACK, max(0, float(worst_nmi(space.tables)) - bar.nmi) / 10)
    if target is not None and bar.nmi <= target:
        highest_nmi = target

    def is_alike(counts: Integers) -> bool:
        cost = plan_cost(space.tables_with(counts))
        return bool(
            cost[:2] <= bar[:2] and cost.nmi <= highest_nmi and counts.sum() <= best.sum() * (1 + SIZE_SLACK)
        )

    allowed, least_s, replans = np.ones(len(space), bool), set_up.seconds(space, best), 0
    quickest = best
    while least_s:
        found = []
        for narrower in islice(_narrowings(space, allowed, quickest, set_up), _MOST_REPLANS - replans):
            replans += 1
            counts = np.zeros_like(best)
            counts[narrower] = replan(space.only(np.flatnonzero(narrower)))
            if is_alike(counts) and (seconds := set_up.seconds(space, counts)) < least_s:
                found.append((seconds, counts, narrower))
        if not found:
            break
        least_s, quickest, allowed = min(found, key=lambda each: each[0])
    return quickest


def _narrowings(space: SearchSpace, allowed: Booleans, counts: Integers, set_up: SetUp) -> Iterator[Booleans]:
    """Subsets of the allowed cells that need fewer changes, for the slowest factors first.

    A factor is held at one value, or does without one of the plan's values. Then the plan loses one cell.
    """
    columns, subsets = dict(zip(space.values, space.codes.T, strict=True)), []
    for name in sorted(filter(set_up.change_s.get, columns), key=lambda name: -set_up.change_s[name]):
        codes = columns[name]
        used = list(dict.fromkeys(codes[counts > 0]))
        held = [space.matches(space.codes, [{name: set_up.current[name]}])] if set_up.current else []
        subsets += held + [codes == code for code in used]
        subsets += [np.isin(codes, used) & (codes != code) for code in used]
    numbers = np.arange(len(space))
    subsets += [(counts > 0) & (numbers != number) for number in np.flatnonzero(counts)[:_MOST_REPLANS]]
    distinct = {(allowed & each).tobytes(): allowed & each for each in subsets}
    return (each for each in distinct.values() if each.any() and counts[~each].any())
