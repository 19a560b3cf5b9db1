"""Measures how well each nuisance factor predicts each task factor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from robot_stack.analysis.audit.source import Source
from robot_stack.analysis.audit.unplanned_factors import SESSION
from robot_stack.analysis.metrics.statistics import holm
from robot_stack.core.types import Integers
from robot_stack.design import significance
from robot_stack.design.association import ContingencyTable
from robot_stack.design.columns import Column, distinct_rows

Kind = Literal["pair", "joint", "unplanned"]


@dataclass(frozen=True)
class FactorPair:
    """A task factor, paired with one nuisance, with all nuisances jointly, or with an unplanned factor."""

    kind: Kind
    task: str
    nuisance_key: str
    task_column: Column
    nuisance_column: Column

    @property
    def nuisance(self) -> str:
        """The name for people to read. The JSON has `nuisance_key`."""
        return "session" if self.kind == "unplanned" and self.nuisance_key == SESSION else self.nuisance_key

    @property
    def codes(self) -> tuple[Integers, Integers]:
        return self.task_column.codes, self.nuisance_column.codes


@dataclass(frozen=True)
class Association:
    check: FactorPair
    joint: ContingencyTable
    nmi: float
    components: int
    weakest_link: int | None
    accuracy: float
    baseline: float
    p_value: float
    alarm: bool

    @property
    def demos(self) -> int:
        return len(self.check.task_column)

    def as_json(self) -> dict[str, Any]:
        figures = ("demos", "nmi", "components", "weakest_link", "accuracy", "baseline", "p_value", "alarm")
        return {"task": self.check.task, "nuisance": self.check.nuisance_key} | {
            name: getattr(self, name) for name in figures
        }


def associations(source: Source) -> list[Association]:
    """Measures and tests every pair of factors. The highest NMI comes first."""
    checks, random = list(_factor_pairs(source)), np.random.default_rng(0)
    tables = [ContingencyTable.of(*each.codes) for each in checks]
    tested = [number for number, joint in enumerate(tables) if joint.tasks.any() and joint.nuisances.any()]
    p_values = {number: significance.p_value(*checks[number].codes, len(tested), random) for number in tested}
    adjusted = dict(zip(tested, holm(list(p_values.values())), strict=True))
    found = [
        Association(
            check=check,
            joint=joint,
            nmi=joint.nmi(),
            components=joint.components(),
            weakest_link=joint.weakest_link(),
            accuracy=joint.accuracy(),
            baseline=joint.baseline(),
            p_value=p_values.get(number, 1.0),
            alarm=adjusted.get(number, 1.0) <= significance.LEVEL,
        )
        for number, (check, joint) in enumerate(zip(checks, tables, strict=True))
    ]
    return sorted(found, key=lambda each: -each.nmi)


def _factor_pairs(source: Source) -> Iterator[FactorPair]:
    demos = source.demos
    together = _combined([demos.columns[name] for name in demos.nuisances]) if demos.nuisances[1:] else None
    for task in demos.tasks:
        column = demos.columns[task]
        for nuisance in demos.nuisances:
            yield FactorPair("pair", task, nuisance, column, demos.columns[nuisance])
        if together is not None:
            yield FactorPair("joint", task, " + ".join(demos.nuisances), column, together)
        for each in source.unplanned:
            if len(each.rows):
                yield FactorPair("unplanned", task, each.name, column.rows(each.rows), each.column)


def _combined(columns: list[Column]) -> Column:
    firsts, codes = distinct_rows([column.codes for column in columns])
    labels = [np.array(column.values, object)[column.codes[firsts]] for column in columns]
    return Column(list(map(" + ".join, zip(*labels, strict=True))), codes)
