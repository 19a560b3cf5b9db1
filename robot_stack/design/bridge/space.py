"""The cells that a bridge may use, and how a choice among them is judged."""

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
"""Of more than this many combinations, a seeded sample is searched."""

_MOST_ENTRIES = 100_000
_DIGITS = 12


class Merit(NamedTuple):
    """Less is better, in this order."""

    components: int
    """Summed over the pairs of factors."""
    weakness: int
    """What the weakest link lacks of `STRONG_LINK`."""
    nmi: float
    """Of the worst pair."""


@dataclass(frozen=True)
class Space:
    values: Mapping[str, Sequence[str]]
    codes: Integers
    """(cells, factors)"""
    tables: Integers
    """(pairs, task values, nuisance values): the demos so far, padded with zeros."""
    pairs: Sequence[tuple[str, str]]

    @classmethod
    def of(
        cls, demos: TagColumns, spare: Mapping[str, Sequence[str]], closed: Sequence[Mapping[str, str]]
    ) -> "Space":
        """It crosses the demos' values and the `spare` ones, less the cells that match a `closed` pattern."""
        values = {
            name: list(dict.fromkeys([*each.values, *spare.get(name, ())]))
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
        return replace(every, codes=every.codes[~every.matches(every.codes, closed)])

    @cached_property
    def places(self) -> Integers:
        """(pairs, cells): where a demo of each cell lands in the flattened tables."""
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

    def only(self, numbers: Integers) -> "Space":
        return replace(self, codes=self.codes[numbers])

    def matches(self, codes: Integers, patterns: Sequence[Mapping[str, str]]) -> connectivity.Sides:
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
        """For each cell, the sum over the pairs of the entry that it lands in."""
        return np.asarray(entries.take(self.places).sum(axis=0))


def merits(stack: Integers) -> tuple[Integers, Integers, Floats]:
    """The parts of `Merit` for many alternatives at once: (alternatives, pairs, tasks, nuisances)."""
    weakest = (
        connectivity.weakest_links(stack.reshape(-1, *stack.shape[2:])).reshape(stack.shape[:2]).min(axis=1)
    )
    weakness = np.maximum(STRONG_LINK - weakest, 0).astype(np.int64)
    return connectivity.component_counts(stack).sum(axis=1), weakness, worst_nmi(stack)


def merit(tables: Integers) -> Merit:
    components, weakness, nmi = merits(tables[None])
    return Merit(int(components[0]), int(weakness[0]), float(nmi[0]))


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
    """From the sums of n log n over a table's two margins and its entries."""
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
