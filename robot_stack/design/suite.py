"""The trials that every policy of a study gets."""

from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.design.spec import StudySpec


def trial_slots(spec: StudySpec) -> list[Slot]:
    """Rounds of one trial in each base cell and each held-out cell. Bridges do not change the suite."""
    cells = [*spec.base_cells, *spec.held_out_cells]
    return [Slot(cell, index) for index in range(spec.trials_per_cell) for cell in cells]


def decoy_for(spec: StudySpec, cell: Cell) -> str | None:
    """The wrong object that the cell's nuisance values go with most in the base cells.

    In a base cell no wrong object may go with them, and the first other target stands in. There is no
    decoy when the base cells have no other target.
    """
    target = spec.target_factor
    counts = spec.base_cells
    rivals = [other for other in counts if other[target] != cell[target]]

    def pull(other: Cell) -> tuple[int, int]:
        return sum(other[name] == cell[name] for name in spec.names("nuisance")), counts[other]

    return max(rivals, key=pull)[target] if rivals else None
