"""The trials that every policy of a study gets. Bridges do not change them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from robot_stack.core.errors import InputError
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.design.spec import StudySpec

MAX_GRADED_CELLS = 2000


@dataclass(frozen=True, order=True)
class Grade:
    changes: int
    """Of nuisance values, from the nearest base cell with the same task."""
    deceptive: bool
    """Whether some changed value goes with another task in the base cells."""

    def __str__(self) -> str:
        kind = ", deceptive" if self.deceptive else ", neutral"
        return f"{self.changes} change{'s' * (self.changes != 1)}{kind * bool(self.changes)}"


def trial_cells(spec: StudySpec) -> list[Cell]:
    suites: dict[str, Iterable[Cell]] = {
        "controls": spec.base_cells,
        "held_out": spec.held_out_cells,
        "swapped": _swapped(spec),
        "graded": _graded(spec),
    }
    cells = dict.fromkeys(cell for name, suite in suites.items() if name in spec.suites for cell in suite)
    return [cell for cell in cells if not cell.matches_any(spec.impossible)]


def trial_slots(spec: StudySpec) -> list[Slot]:
    """Rounds of one trial in each cell. A trial with a held-out instruction follows that of its scene."""
    cells, repeats = trial_cells(spec), spec.trials_per_held_out_instruction
    reworded = {cell: repeats * len(spec.task_for(cell).held_out_instructions) for cell in cells}
    return [
        Slot(cell, index, held_out)
        for index in range(max([spec.trials_per_cell, *reworded.values()]))
        for cell in cells
        for held_out, count in ((False, spec.trials_per_cell), (True, reworded[cell]))
        if index < count
    ]


def grade_of(spec: StudySpec, cell: Mapping[str, str]) -> Grade | None:
    """None for a task that no base cell has."""
    own = [base for base in spec.base_cells if _same_task(spec, base, cell)]
    others = [base for base in spec.base_cells if base not in own]

    def against(base: Cell) -> Grade:
        changed = [name for name in spec.names("nuisance") if base[name] != cell[name]]
        return Grade(len(changed), any(other[name] == cell[name] for name in changed for other in others))

    return min(map(against, own), default=None)


def _same_task(spec: StudySpec, one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return all(one[name] == other[name] for name in spec.names("task"))


def _swapped(spec: StudySpec) -> Iterator[Cell]:
    for base, other in product(spec.base_cells, repeat=2):
        if not _same_task(spec, base, other):
            yield spec.cell({**other, **{name: base[name] for name in spec.names("task")}})


def _graded(spec: StudySpec) -> Iterator[Cell]:
    values = {name: spec.factors[name].values for name in spec.names("nuisance")}
    if (count := len(spec.base_cells) * math.prod(map(len, values.values()))) > MAX_GRADED_CELLS:
        raise InputError(
            f"The graded suite would have up to {count:,} cells, and the limit is {MAX_GRADED_CELLS:,}; "
            "take it out of `suites`, and list the cells to try under `held_out`."
        )
    for base, setting in product(spec.base_cells, product(*values.values())):
        yield spec.cell({**base, **dict(zip(values, setting, strict=True))})
