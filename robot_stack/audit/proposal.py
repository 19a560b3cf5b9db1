"""Chooses a bridge for a study."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from robot_stack.audit.findings import measure
from robot_stack.core.errors import InputError, unknown
from robot_stack.data.study import Study
from robot_stack.design.association import Association, worst_nmi
from robot_stack.design.bridge import bridge_cells, share_budget
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.design.scene import demo_scene
from robot_stack.design.spec import MAX_NAME_LENGTH, StudySpec


@dataclass(frozen=True)
class Proposal:
    add: dict[Cell, int]
    before: list[Association]
    """As the study will stand once its present plan is recorded."""
    after: list[Association]


def propose_bridge(
    study: Study, budget: int | None = None, hold_out: Sequence[Cell] = (), new_values: Sequence[Cell] = ()
) -> Proposal:
    """Bridges through `new_values`, or else through the first spare object that held-out cells allow.

    It adds nothing if the bridge would not lower the worst NMI.
    """
    spec = study.spec
    plan = study.plan()
    held_out = spec.held_out_cells
    planned = Counter({cell: count for cell, count in plan.when_complete.items() if cell not in held_out})
    before = measure(spec, planned)
    offered = [item for values in new_values for item in values.items()]
    _check_new_values(spec, offered)
    _check_patterns(study.known_values(), hold_out, offered)
    if worst_nmi(before) == 0:
        return Proposal({}, before, before)

    cells = _choose_cells(spec, offered, [*held_out, *hold_out])
    add = share_budget(cells, planned, budget)
    after = measure(spec, planned + add)
    if worst_nmi(after) >= worst_nmi(before):
        return Proposal({}, before, before)
    for cell in add:
        demo_scene(spec, Slot(cell, 0))  # Refuses a cell that could not be laid out.
    return Proposal(dict(add), before, after)


def _choose_cells(
    spec: StudySpec, offered: Sequence[tuple[str, str]], held_out: Sequence[Cell]
) -> list[Cell]:
    base, target = spec.base_cells, spec.target_factor
    if offered:
        bridges = [bridge_cells(base, factor, value, held_out) for factor, value in offered]
    else:
        used = {cell[target] for cell in base}
        bridges = [bridge_cells(base, target, value, held_out) for value in spec.targets if value not in used]
    usable = [cells for cells in bridges if len(cells) > 1]  # One cell alone joins nothing.
    if not usable:
        cause = (
            "Too few cells are left for a bridge" if bridges else f"Every {target} is in a base cell already"
        )
        fix = ", or hold out fewer cells" if bridges else ""
        raise InputError(f"{cause}; name another value with --new-value {target}=NAME{fix}.")
    return list(dict.fromkeys(cell for cells in usable for cell in cells)) if offered else usable[0]


def _check_new_values(spec: StudySpec, offered: Sequence[tuple[str, str]]) -> None:
    for factor, value in offered:
        if factor not in spec.factors:
            raise InputError(f"--new-value: {unknown('factor', factor, spec.factors)}")
        if len(value) > MAX_NAME_LENGTH:
            raise InputError(f"--new-value: a value has at most {MAX_NAME_LENGTH} characters; shorten it.")
        if any(cell[factor] == value for cell in spec.base_cells):
            raise InputError(f"--new-value: {factor}={value} is in a base cell already; name a new one.")


def _check_patterns(
    known: Mapping[str, Sequence[str]], patterns: Sequence[Cell], offered: Sequence[tuple[str, str]]
) -> None:
    """A misspelt pattern would match nothing, and so protect nothing."""
    for factor, value in (item for pattern in patterns for item in pattern.items()):
        if factor not in known:
            raise InputError(f"--hold-out: {unknown('factor', factor, known)}")
        if value not in known[factor] and (factor, value) not in offered:
            raise InputError(f"--hold-out: {unknown(f'{factor} value', value, known[factor])}")
