"""Demos' tags as columns of integer codes, which stay fast at a million rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robot_stack.core.types import Integers
from robot_stack.design.cell import Cell


@dataclass(frozen=True)
class Column:
    values: Sequence[str]
    """The distinct values. Each occurs in at least one demo."""
    codes: Integers
    """For each demo, the index of its value in `values`."""

    @classmethod
    def of(cls, names: Iterable[str]) -> "Column":
        labels = list(names)
        codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        return cls(list(codes), np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels)))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def sizes(self) -> Integers:
        return np.bincount(self.codes)

    def members(self) -> dict[str, Integers]:
        """The rows that have each value."""
        rows = np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes))
        return dict(zip(self.values, rows[:-1], strict=True))

    def rows(self, chosen: Integers) -> "Column":
        used, codes = np.unique(self.codes[chosen], return_inverse=True)
        return Column([self.values[code] for code in used], codes)


def distinct_rows(columns: Sequence[Integers]) -> tuple[Integers, Integers]:
    """The first row of each combination of values, and for each row the number of its combination."""
    firsts, codes = np.zeros(0, np.int64), np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, firsts, codes = np.unique(
            codes * (column.max() + 1) + column, return_index=True, return_inverse=True
        )
    return firsts, codes


@dataclass(frozen=True)
class TagColumns:
    columns: Mapping[str, Column]
    tasks: Sequence[str]
    nuisances: Sequence[str]

    @classmethod
    def of(
        cls, cells: Sequence[Mapping[str, str]], tasks: Sequence[str], nuisances: Sequence[str]
    ) -> "TagColumns":
        columns = {name: Column.of([cell[name] for cell in cells]) for name in (*tasks, *nuisances)}
        return cls(columns, tasks, nuisances)

    @classmethod
    def counted(
        cls, counts: Mapping[Cell, int], tasks: Sequence[str], nuisances: Sequence[str]
    ) -> "TagColumns":
        used = {cell: count for cell, count in counts.items() if count}
        once, repeats = cls.of(list(used), tasks, nuisances), np.array(list(used.values()), np.int64)
        columns = {
            name: Column(each.values, each.codes.repeat(repeats)) for name, each in once.columns.items()
        }
        return cls(columns, tasks, nuisances)

    def __len__(self) -> int:
        return len(self.columns[self.tasks[0]])
