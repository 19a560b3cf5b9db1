"""The recorded and planned demos of every cell in a study, including the held-out cells."""

from dataclasses import dataclass
from typing import Literal

from robot_stack.design.cell import Cell
from robot_stack.design.plan import Plan
from robot_stack.design.spec import Design

Role = Literal["base", "bridge", "held_out", "unplanned"]


@dataclass(frozen=True)
class Coverage:
    cell: Cell
    role: Role
    recorded: int
    planned: int


def coverage(spec: Design, plan: Plan) -> list[Coverage]:
    # A later role replaces an earlier one.
    roles: dict[Cell, Role] = dict.fromkeys([*plan.wanted, *plan.recorded], "unplanned")
    roles |= dict.fromkeys(plan.wanted, "bridge")
    roles |= dict.fromkeys(spec.base_cells, "base")
    roles |= dict.fromkeys(spec.held_out_cells, "held_out")
    return [Coverage(cell, role, plan.count(cell), plan.wanted.get(cell, 0)) for cell, role in roles.items()]
