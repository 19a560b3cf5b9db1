"""Measures how far each nuisance factor of a study gives a task factor away."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from robot_stack.data.study import Study
from robot_stack.design.association import Association, associations
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Audit:
    basis: Literal["recorded", "planned"]
    demos: int
    pairs: list[Association]


def measure(spec: Design, counts: Mapping[Cell, int]) -> list[Association]:
    return associations(counts, spec.names("task"), spec.names("nuisance"))


def audit_study(study: Study) -> Audit:
    """Audits the demos that training would use or, while there are none, the plan."""
    plan, held_out = study.plan(), study.design.held_out_cells
    recorded = {cell: count for cell, count in plan.recorded.items() if cell not in held_out}
    counts = recorded or plan.wanted
    return Audit("recorded" if recorded else "planned", sum(counts.values()), measure(study.design, counts))


def describe(pair: Association) -> str:
    if pair.components > 1:
        return (
            f"The demos fall into {pair.components} groups that share no {pair.task} and no {pair.nuisance}, "
            f"so a policy can follow the {pair.nuisance} in place of the {pair.task}."
        )
    if pair.nmi > _ROUNDING:
        return (
            f"The demos are connected, though the {pair.nuisance} still says something about the {pair.task}."
        )
    return f"The {pair.nuisance} says nothing about the {pair.task}."
