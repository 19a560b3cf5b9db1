"""Connected components and minimum cuts, for stacks of dense contingency tables.

A table is a bipartite graph: each demo is an edge from its task value to its nuisance value. A cut puts
every value on one of two sides, and each side must keep at least one demo. Its cost is the number of demos
that cross it. The weakest link is the cheapest cut, so a single rare value does not count as one.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from robot_stack.core.types import Floats, Integers

_MOST_EXACT_WORK = 2**16
_AXES = 3

Booleans = NDArray[np.bool_]


@dataclass(frozen=True)
class Cuts:
    rows: Booleans
    """(rows, cuts): the side of each row in each cut."""
    columns: Booleans
    costs: Floats


def is_exact(rows: int, columns: int) -> bool:
    """Whether every cut of a table of this size is tried. Otherwise only the likeliest are."""
    fewer = min(rows, columns)
    return fewer <= _AXES or max(rows, columns) << min(fewer, 32) <= _MOST_EXACT_WORK


def groups(tables: Integers) -> tuple[Integers, Integers]:
    """The connected component of each row and of each column, or -1 where it has no demos."""
    if tables.shape[-2] < tables.shape[-1]:
        return groups(tables.swapaxes(-1, -2))[::-1]
    used = (tables > 0).astype(np.float32)
    reach = used.swapaxes(-1, -2) @ used > 0
    for _ in range((tables.shape[-1] - 1).bit_length()):
        reach = reach.astype(np.float32) @ reach > 0
    columns = np.where(used.any(axis=-2), reach.argmax(axis=-1), -1)
    return np.where(used > 0, columns[..., None, :], -1).max(axis=-1), columns


def component_counts(tables: Integers) -> Integers:
    labels = groups(tables)[tables.shape[-2] >= tables.shape[-1]]  # A label is its component's first index.
    return np.asarray((labels == np.arange(labels.shape[-1])).sum(axis=-1))


def weakest_links(tables: Integers) -> Floats:
    """The cost of each table's cheapest cut, or infinity if it has none."""
    if not is_exact(*tables.shape[1:]):
        found = [cheapest_cuts(table).costs.min(initial=np.inf) for table in tables]
        return np.where(component_counts(tables) > 1, 0, found)
    tall = tables if tables.shape[1] >= tables.shape[2] else tables.swapaxes(1, 2)
    return np.asarray(_place_rows(tall, _all_sides(tall.shape[2]))[1].min(axis=1, initial=np.inf))


def cheapest_cuts(table: Integers) -> Cuts:
    """The cheapest cut for each partition of the factor that has fewer values."""
    used = np.flatnonzero(table.any(axis=0))
    if table.any(axis=1).sum() < len(used):
        turned = cheapest_cuts(table.T)
        return Cuts(turned.columns, turned.rows, turned.costs)
    sides = _all_sides(len(used)) if is_exact(*table[:, used].shape) else _likely_sides(table[:, used])
    columns = np.zeros((table.shape[1], sides.shape[1]), bool)
    columns[used] = sides
    rows, costs = _place_rows(table[None], columns)
    return Cuts(rows[0], columns, costs[0])


@cache
def _all_sides(count: int) -> Booleans:
    return np.asarray(np.arange(1, 2 ** max(0, count - 1)) >> np.arange(count)[:, None] & 1 == 1)


def _likely_sides(table: Integers) -> Booleans:
    """Each column alone, and every cut along the first axes of the table's correspondence analysis."""
    table = table[table.any(axis=1)]
    weights = np.sqrt(table.sum(axis=0))
    axes = np.linalg.svd(table / np.sqrt(table.sum(axis=1))[:, None] / weights, full_matrices=False)[2]
    ranks = (axes[1 : 1 + _AXES] / weights).argsort().argsort()
    count = table.shape[1]
    return np.hstack([np.eye(count, dtype=bool), *(rank[:, None] < np.arange(1, count) for rank in ranks)])


def _place_rows(tables: Integers, columns: Booleans) -> tuple[Booleans, Floats]:
    """Puts each row on the side with most of its demos, unless a side needs it to have any demo."""
    inside = tables @ columns.astype(np.float64)
    outside = tables.sum(axis=2, keepdims=True) - inside
    to_enter = np.where(inside > 0, np.maximum(outside - inside, 0), np.inf)
    to_leave = np.where(outside > 0, np.maximum(inside - outside, 0), np.inf)
    row_numbers = np.arange(tables.shape[1])[:, None]

    def cheapest(prices: Floats, taken: Booleans | None = None) -> tuple[Booleans, Floats]:
        prices = prices if taken is None else np.where(taken, np.inf, prices)
        return row_numbers == prices.argmin(axis=1, keepdims=True), prices.min(axis=1)

    # One row cannot serve both sides, so each side gets the first choice in turn.
    first_in, first_in_price = cheapest(to_enter)
    second_out, second_out_price = cheapest(to_leave, first_in)
    first_out, first_out_price = cheapest(to_leave)
    second_in, second_in_price = cheapest(to_enter, first_out)
    one, other = first_in_price + second_out_price, first_out_price + second_in_price
    heavier = inside > outside
    rows = np.where(
        (one <= other)[:, None], (heavier | first_in) & ~second_out, (heavier | second_in) & ~first_out
    )
    return rows, np.minimum(inside, outside).sum(axis=1) + np.minimum(one, other)
