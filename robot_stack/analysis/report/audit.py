"""The audit as one HTML page that needs no other file."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from robot_stack.analysis.audit.coverage import coverage_grid
from robot_stack.analysis.audit.factors import Association
from robot_stack.analysis.audit.summary import Audit
from robot_stack.analysis.report.pages import render
from robot_stack.core.types import Integers
from robot_stack.datasets.study import Study
from robot_stack.design.bridge.space import STRONG_LINK
from robot_stack.design.significance import LEVEL

if TYPE_CHECKING:
    from robot_stack.analysis.audit.features import FeatureAudit

_MAX_PAIRS = 12
_MAX_VALUES = 12
_MAX_GRID_CELLS = 600


@dataclass(frozen=True)
class FactorValue:
    name: str
    group: int


@dataclass(frozen=True)
class PairTable:
    """The demo counts of one task and one nuisance factor: their commonest values, ordered by component."""

    association: Association
    tasks: list[FactorValue]
    nuisances: list[FactorValue]
    counts: list[list[int]]
    is_partial: bool

    @classmethod
    def of(cls, association: Association) -> "PairTable":
        table, check = association.joint, association.check
        task_groups, nuisance_groups = table.groups()
        rows = _commonest(table.task_counts, task_groups)
        columns = _commonest(table.nuisance_counts, nuisance_groups)
        shown = np.isin(table.tasks, rows) & np.isin(table.nuisances, columns)
        entries = zip(table.tasks[shown], table.nuisances[shown], table.counts[shown], strict=True)
        counts = {(row, column): count for row, column, count in entries}
        groups = sorted({*task_groups[rows], *nuisance_groups[columns]})
        return cls(
            association,
            [FactorValue(check.task_column.values[row], groups.index(task_groups[row])) for row in rows],
            [FactorValue(check.nuisance_column.values[i], groups.index(nuisance_groups[i])) for i in columns],
            [[int(counts.get((row, column), 0)) for column in columns] for row in rows],
            is_partial=not shown.all(),
        )


def audit_page(name: str, audit: Audit, study: Study | None, features: "FeatureAudit | None") -> str:
    drawn = [each.association for each in audit.findings] + audit.of_kind("pair")
    distinct = list({id(each): each for each in drawn}.values())
    grid = coverage_grid(study.design, study.plan()) if study else None
    section = None
    if features:
        from robot_stack.analysis.report.features import feature_section

        section = feature_section(features)
    return render(
        "audit.html.j2",
        name=name,
        audit=audit,
        grid=grid if grid and len(grid.rows) * len(grid.columns) <= _MAX_GRID_CELLS else None,
        pairs=[PairTable.of(each) for each in distinct[:_MAX_PAIRS]],
        features=section,
        level=LEVEL,
        strong_link=STRONG_LINK,
    )


def _commonest(counts: Integers, groups: Integers) -> list[int]:
    commonest = np.argsort(-counts, kind="stable")[:_MAX_VALUES].tolist()
    return sorted(commonest, key=lambda code: (groups[code], code))
