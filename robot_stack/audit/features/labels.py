"""A name for each demo, such as its instruction or its sub-dataset, held as numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from robot_stack.core.types import Integers


@dataclass(frozen=True)
class Labels:
    names: list[str]
    """In the order in which they first appear. Each has a demo."""
    codes: Integers
    """For each demo, its place in `names`."""

    @classmethod
    def of(cls, names: Iterable[str]) -> "Labels":
        places: dict[str, int] = {}
        codes = [places.setdefault(name, len(places)) for name in names]
        return cls(list(places), np.array(codes, np.int64))

    @property
    def sizes(self) -> Integers:
        return np.bincount(self.codes)

    def among(self, rows: Integers) -> "Labels":
        return Labels.of(self.names[code] for code in self.codes[rows])

    def members(self) -> dict[str, Integers]:
        rows = np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes))
        return dict(zip(self.names, rows[:-1], strict=True))


@dataclass(frozen=True)
class Demos:
    """All that the audit knows of its demos, besides their vectors."""

    names: list[str]
    tasks: Labels
    groups: Labels

    def among(self, rows: Integers) -> "Demos":
        return Demos([self.names[row] for row in rows], self.tasks.among(rows), self.groups.among(rows))


def tasks_of(instructions: Iterable[str]) -> Labels:
    """Instructions that differ only in case, spacing or a full stop are one task, as first spelled."""
    spellings: dict[str, str] = {}
    return Labels.of(
        spellings.setdefault(" ".join(text.casefold().split()).rstrip(". "), text) for text in instructions
    )
