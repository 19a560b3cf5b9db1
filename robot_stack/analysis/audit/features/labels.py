"""Each demo's name, instruction and sub-dataset."""

from collections.abc import Iterable
from dataclasses import dataclass

from robot_stack.core.types import Integers
from robot_stack.design.columns import Column


@dataclass(frozen=True)
class DemoLabels:
    names: list[str]
    tasks: Column
    groups: Column

    def among(self, rows: Integers) -> "DemoLabels":
        return DemoLabels([self.names[row] for row in rows], self.tasks.rows(rows), self.groups.rows(rows))


def tasks_of(instructions: Iterable[str]) -> Column:
    """Instructions that differ only in case, spacing or a full stop are one task, as first spelled."""
    spellings: dict[str, str] = {}
    return Column.of(
        spellings.setdefault(" ".join(text.casefold().split()).rstrip(". "), text) for text in instructions
    )
