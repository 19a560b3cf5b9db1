"""Lays a study's cells out as a table: task values down the side, nuisance values along the top."""

from collections.abc import Sequence
from dataclasses import dataclass

from robot_stack.analysis.audit.coverage import Coverage
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design


@dataclass(frozen=True)
class Grid:
    corner: str
    columns: list[Cell]
    rows: list[tuple[str, list[Coverage | None]]]


def coverage_grid(design: Design, cells: Sequence[Coverage]) -> Grid:
    tasks, nuisances = design.names("task"), design.names("nuisance")
    found = {(_part(each.cell, tasks), _part(each.cell, nuisances)): each for each in cells}
    rows = dict.fromkeys(row for row, _ in found)
    columns = list(dict.fromkeys(column for _, column in found))
    return Grid(
        corner=", ".join(tasks),
        columns=columns,
        rows=[(", ".join(row.values()), [found.get((row, column)) for column in columns]) for row in rows],
    )


def _part(cell: Cell, factors: Sequence[str]) -> Cell:
    return Cell({name: cell[name] for name in factors})
