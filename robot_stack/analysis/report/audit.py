"""The audit as one HTML page that needs no other file."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from robot_stack.analysis.audit.coverage import coverage
from robot_stack.analysis.audit.factors import Association
from robot_stack.analysis.audit.summary import Audit
from robot_stack.analysis.report.grid import coverage_grid
from robot_stack.analysis.report.pages import render
from robot_stack.core.types import Integers
from robot_stack.datasets.study import Study
from robot_stack.design.bridge.space import STRONG_LINK
from robot_stack.design.significance import LEVEL

if TYPE_CHECKING:
    from robot_stack.analysis.audit.features import FeatureAudit

_MOST_PAIRS = 12
_MOST_VALUES = 12
_MOST_GRID_CELLS = 600


@dataclass(frozen=True)
class Node:
    name: str
    group: int


@dataclass(frozen=True)
class Crossing:
    """A pair's commonest values, with those of one group next to each other."""

    association: Association
    tasks: list[Node]
    nuisances: list[Node]
    counts: list[list[int]]
    is_partial: bool

    @classmethod
    def of(cls, found: Association) -> "Crossing":
        joint, check = found.joint, found.check
        task_groups, nuisance_groups = joint.groups()
        rows, columns = _shown(joint.task_counts, task_groups), _shown(joint.nuisance_counts, nuisance_groups)
        shown = np.isin(joint.tasks, rows) & np.isin(joint.nuisances, columns)
        counts = dict(
            zip(
                zip(joint.tasks[shown], joint.nuisances[shown], strict=True), joint.counts[shown], strict=True
            )
        )
        ranks = {
            group: rank for rank, group in enumerate(sorted({*task_groups[rows], *nuisance_groups[columns]}))
        }
        return cls(
            found,
            [Node(check.task_column.values[row], ranks[task_groups[row]]) for row in rows],
            [Node(check.nuisance_column.values[each], ranks[nuisance_groups[each]]) for each in columns],
            [[int(counts.get((row, column), 0)) for column in columns] for row in rows],
            is_partial=not shown.all(),
        )


def audit_page(name: str, audit: Audit, study: Study | None, features: "FeatureAudit | None") -> str:
    drawn = [each.association for each in audit.findings] + audit.of_kind("pair")
    distinct = list({id(each): each for each in drawn}.values())
    grid = coverage_grid(study.design, coverage(study.design, study.plan())) if study else None
    section = None
    if features:
        from robot_stack.analysis.report.features import feature_section

        section = feature_section(features)
    return render(
        "audit.html.j2",
        name=name,
        audit=audit,
        grid=grid if grid and len(grid.rows) * len(grid.columns) <= _MOST_GRID_CELLS else None,
        crossings=[Crossing.of(each) for each in distinct[:_MOST_PAIRS]],
        features=section,
        level=LEVEL,
        strong_link=STRONG_LINK,
    )


def _shown(counts: Integers, groups: Integers) -> list[int]:
    commonest = np.argsort(-counts, kind="stable")[:_MOST_VALUES].tolist()
    return sorted(commonest, key=lambda code: (groups[code], code))
