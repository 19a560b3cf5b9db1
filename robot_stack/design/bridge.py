"""The third-value bridge: one more value of a factor, demonstrated in every base cell's setting."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from robot_stack.design.cell import Cell

DEMOS_PER_CELL = 20


def bridge_cells(base: Collection[Cell], factor: str, value: str, held_out: Sequence[Cell]) -> list[Cell]:
    """The base cells with `factor` set to `value`, less any that match a held-out pattern."""
    cells = dict.fromkeys(cell.replacing(factor, value) for cell in base)
    return [cell for cell in cells if not cell.matches_any(held_out)]


def share_budget(cells: Sequence[Cell], planned: Mapping[Cell, int], budget: int | None) -> Counter[Cell]:
    """Spends the budget so that the cells end as level as it allows; without one, fills each to 20."""
    have = [planned.get(cell, 0) for cell in cells]
    level = DEMOS_PER_CELL if budget is None else _highest_level(have, budget)
    shares = Counter({cell: max(0, level - count) for cell, count in zip(cells, have, strict=True)})
    if budget is not None:
        lowest = [cell for cell, count in zip(cells, have, strict=True) if count <= level]
        shares.update(lowest[: budget - shares.total()])
    return +shares


def _highest_level(have: Sequence[int], budget: int) -> int:
    """The greatest count to which the budget can raise every cell."""
    ascending = sorted(have)
    return min((budget + sum(ascending[:raised])) // raised for raised in range(1, len(have) + 1))
