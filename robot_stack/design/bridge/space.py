"""The cells that a bridge may use, and the cost function that ranks plans."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats, Integers
from robot_stack.design import connectivity
from robot_stack.design.cell import Cell
from robot_stack.design.columns import TagColumns

STRONG_LINK = 5
MOST_CELLS = 50_000
"""If there are more combinations than this, a seeded sample of them is searched."""

_MOST_ENTRIES = 100_000
_DIGITS = 12


class PlanCost(NamedTuple):
    """The cost of a plan. Lower is better, and the fields are compared in order."""

    components: int
    """The number of connected components, summed over the pairs of factors."""
    weakness: int
    """How many demos the weakest link is short of `STRONG_LINK`."""
    nmi: float
    """The NMI of the worst pair of factors."""


@dataclass(frozen=True)
class SearchSpace:
    values: Mapping[str, Sequence[str]]
    codes: Integers
    """(cells, factors): each candidate cell, as indices into `values`."""
    tables: Integers
    """(pairs, task values, nuisance values): the demos so far, padded with zeros."""
    pairs: Sequence[tuple[str, str]]

    @classmethod
    def of(
        cls,
        demos: TagColumns,
        extra_values: Mapping[str, Sequence[str]],
        excluded: Sequence[Mapping[str, str]],
    ) -> "SearchSpace":
        """All combinations of the demos' values and `extra_values` that match no `excluded` pattern."""
        values = {
            name: list(dict.fromkeys([*each.values, *extra_values.get(name, ())]))
            for name, each in demos.columns.items()
        }
        pairs = [(task, nuisance) for task in demos.tasks for nuisance in demos.nuisances]
        shape = len(pairs), *(max(len(values[pair[side]]) for pair in pairs) for side in (0, 1))
        if math.prod(shape) > _MOST_ENTRIES:
            largest = max(values, key=lambda name: len(values[name]))
            raise InputError(
                f"With {len(values[largest]):,} values of {largest}, the tables pass the planner's limit "
                f"of {_MOST_ENTRIES:,} entries; leave that factor out, or merge its values."
            )

        tables = np.zeros(shape, np.int64)
        for table, (task, nuisance) in zip(tables, pairs, strict=True):
            np.add.at(table, (demos.columns[task].codes, demos.columns[nuisance].codes), 1)
        every = cls(values, _combinations(demos, values), tables, pairs)
        return replace(every, codes=every.codes[~every.matches(every.codes, excluded)])

    @cached_property
    def places(self) -> Integers:
        """(pairs, cells): the index in the flattened tables that a demo of each cell adds to."""
        codes = dict(zip(self.values, self.codes.T, strict=True))
        return np.array(
            [
                np.ravel_multi_index((number, codes[task], codes[nuisance]), self.tables.shape)
                for number, (task, nuisance) in enumerate(self.pairs)
            ]
        )

    def __len__(self) -> int:
        return len(self.codes)

    def cell(self, number: int) -> Cell:
        named = zip(self.values.items(), self.codes[number], strict=True)
        return Cell({name: values[code] for (name, values), code in named})

    def only(self, numbers: Integers) -> "SearchSpace":
        return replace(self, codes=self.codes[numbers])

    def matches(self, codes: Integers, patterns: Sequence[Mapping[str, str]]) -> connectivity.Booleans:
        """Which rows of `codes` have all the values of some pattern."""
        columns, found = dict(zip(self.values, codes.T, strict=True)), np.zeros(len(codes), bool)
        for pattern in patterns:
            if all(value in self.values[name] for name, value in pattern.items()):
                same = [columns[name] == self.values[name].index(value) for name, value in pattern.items()]
                found |= np.all(same, axis=0)
        return found

    def counts_of(self, demos: Mapping[Cell, int]) -> Integers:
        counts = np.zeros(len(self), np.int64)
        for cell, count in demos.items():
            counts[self.matches(self.codes, [cell])] = count
        return counts

    def add(self, tables: Integers, number: int, count: int) -> None:
        tables.reshape(-1)[self.places[:, number]] += count

    def tables_with(self, counts: Integers) -> Integers:
        tables = self.tables.copy()
        np.add.at(tables.reshape(-1), self.places.ravel(), np.tile(counts, len(tables)))
        return tables

    def summed(self, entries: Floats) -> Floats:
        """For each cell, the sum of its entries over all pairs of factors."""
        return np.asarray(entries.take(self.places).sum(axis=0))


def plan_costs(stack: Integers) -> tuple[Integers, Integers, Floats]:
    """The fields of `PlanCost` for a stack of shape (alternatives, pairs, tasks, nuisances)."""
    links = connectivity.weakest_links(stack.reshape(-1, *stack.shape[2:]))
    weakest = links.reshape(stack.shape[:2]).min(axis=1)
    weakness = np.maximum(STRONG_LINK - weakest, 0).astype(np.int64)
    return connectivity.component_counts(stack).sum(axis=1), weakness, worst_nmi(stack)


def plan_cost(tables: Integers) -> PlanCost:
    components, weakness, nmi = plan_costs(tables[None])
    return PlanCost(int(components[0]), int(weakness[0]), float(nmi[0]))


def worst_nmi(tables: Integers) -> Floats:
    rows, columns = (_n_log_n(tables.sum(axis=axis)).sum(axis=-1) for axis in (-1, -2))
    each = _nmi(tables.sum(axis=(-2, -1)), rows, columns, _n_log_n(tables).sum(axis=(-2, -1)))
    return np.asarray(each.max(axis=-1).round(_DIGITS))


def nmi_after(tables: Integers, count: int) -> Floats:
    """For each entry, its table's NMI if that entry alone got `count` more demos."""

    def grown(counts: Integers) -> Floats:
        terms = _n_log_n(counts)
        return np.asarray(terms.sum(axis=(1, 2), keepdims=True) - terms + _n_log_n(counts + count))

    rows, columns = tables.sum(axis=2, keepdims=True), tables.sum(axis=1, keepdims=True)
    return _nmi(tables[0].sum() + count, grown(rows), grown(columns), grown(tables))


def _n_log_n(counts: Integers) -> Floats:
    return np.asarray(xlogy(counts, counts))


def _nmi(total: Integers, rows: Floats, columns: Floats, entries: Floats) -> Floats:
    """The NMI, from the sums of n log n over a table's two margins and over its entries."""
    whole = _n_log_n(total)
    entropies = 2 * whole - rows - columns
    return np.asarray(np.clip(2 * (entropies - (whole - entries)) / np.maximum(entropies, 1e-3), 0, 1))


def _combinations(demos: TagColumns, values: Mapping[str, Sequence[str]]) -> Integers:
    sizes = [len(each) for each in values.values()]
    if math.prod(sizes) <= MOST_CELLS:
        return np.stack(np.unravel_index(np.arange(math.prod(sizes)), sizes), axis=1)
    # Recorded cells with some of their values redrawn: from a few of them up to all.
    random = np.random.default_rng(0)
    rows = random.integers(len(demos), size=MOST_CELLS)
    recorded = np.stack([column.codes[rows] for column in demos.columns.values()], axis=1)
    redrawn = random.random(recorded.shape) < random.random((MOST_CELLS, 1))
    return np.unique(np.where(redrawn, random.integers(sizes, size=recorded.shape), recorded), axis=0)
