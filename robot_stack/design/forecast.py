"""A forecast for the rest of a plan: the order of the demos, the set-up time and any warnings."""

from dataclasses import dataclass
from itertools import islice

from robot_stack.core.errors import and_more
from robot_stack.design.bridge.space import STRONG_LINK
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Plan

MOST_AHEAD = 1000


@dataclass(frozen=True)
class Forecast:
    order: list[Cell]
    set_up_s: float
    shuffled_s: float
    cautions: list[str]


def look_ahead(plan: Plan, count: int | None = None) -> Forecast:
    schedule, left = plan.schedule, max(0, plan.goal(count) - plan.done)
    order = list(islice(schedule.order(plan.recorded, plan.last), min(left, MOST_AHEAD)))
    cautions = _session_confounds(plan, order) if plan.goal(count) == plan.total else []
    return Forecast(order, schedule.set_up_s(order), schedule.shuffled_s(order), cautions)


def _session_confounds(plan: Plan, order: list[Cell]) -> list[str]:
    """Warns if cells that were planned late would all be recorded in a session of their own."""
    coming = dict.fromkeys(order)
    new = [cell for cell in coming if not plan.count(cell) and plan.wanted[cell] > 1]
    if not new or not plan.done or any(plan.count(cell) for cell in coming):
        return []
    cells = f"{new[0]}{and_more(len(new) - 1)}"
    repeats = STRONG_LINK * len(plan.when_complete)
    return [
        f"All demos of {cells} would come from a session that has no other cell, so its lighting could "
        f"identify them. To mix in repeats of the others: `bridge --control --budget {repeats} --apply`."
    ]
