"""The recorded and planned demos of every cell in a study, including the held-out cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from robot_stack.design.cell import Cell
from robot_stack.design.plan import Plan
from robot_stack.design.spec import Design

Role = Literal["base", "bridge", "held_out", "unplanned"]


@dataclass(frozen=True)
class Coverage:
    cell: Cell
    role: Role
    recorded: int
    planned: int


def coverage(spec: Design, plan: Plan) -> list[Coverage]:
    # A later role replaces an earlier one.
    roles: dict[Cell, Role] = dict.fromkeys([*plan.wanted, *plan.recorded], "unplanned")
    roles |= dict.fromkeys(plan.wanted, "bridge")
    roles |= dict.fromkeys(spec.base_cells, "base")
    roles |= dict.fromkeys(spec.held_out_cells, "held_out")
    return [Coverage(cell, role, plan.count(cell), plan.wanted.get(cell, 0)) for cell, role in roles.items()]


@dataclass(frozen=True)
class Grid:
    corner: str
    columns: list[Cell]
    rows: list[tuple[str, list[Coverage | None]]]


def coverage_grid(design: Design, plan: Plan) -> Grid:
    """Lays the cells out as a table: task values down the side, nuisance values along the top."""
    tasks, nuisances = design.names("task"), design.names("nuisance")
    found = {(_part(each.cell, tasks), _part(each.cell, nuisances)): each for each in coverage(design, plan)}
    rows = dict.fromkeys(row for row, _ in found)
    columns = list(dict.fromkeys(column for _, column in found))
    return Grid(
        corner=", ".join(tasks),
        columns=columns,
        rows=[(", ".join(row.values()), [found.get((row, column)) for column in columns]) for row in rows],
    )


def _part(cell: Cell, factors: Sequence[str]) -> Cell:
    return Cell({name: cell[name] for name in factors})
