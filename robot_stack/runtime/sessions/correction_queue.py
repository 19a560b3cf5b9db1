"""In which cell a policy is corrected next."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.design.schedule import Schedule


class CorrectionQueue:
    """One rollout for each failed trial of a checkpoint, and then the plan's cells in turn.

    A rollout that an earlier run corrected is not asked for again. Held-out cells are never asked for.
    """

    def __init__(self, study: Study, checkpoint: str, only: Sequence[Cell] = ()) -> None:
        """With `only`, a cell must match one of those patterns."""
        self._study, spec = study, study.spec
        known = study.store.known_values()
        for factor, value in (item for pattern in only for item in pattern.items()):
            check_choice("--only", "factor", factor, known)
            check_choice("--only", f"{factor} value", value, known[factor])

        def is_allowed(cell: Cell) -> bool:
            return not cell.matches_any([*spec.held_out, *spec.impossible]) and (
                not only or cell.matches_any(only)
            )

        self._failures = _failures(study, checkpoint)
        self._planned = list(filter(is_allowed, study.plan().wanted))
        self._failing = {cell: count for cell, count in self._failures.most_common() if is_allowed(cell)}
        self.cells = list(dict.fromkeys([*self._failing, *self._planned]))
        if not self.cells:
            raise InputError(
                "No cell is left to correct in, because held-out cells are protected; give --only a cell "
                "that `robot-stack plan` lists as base or bridge."
            )
        corrected = {
            made.rollout: spec.cell(entry.tags)
            for entry in study.store.originals()
            if (made := entry.recorded.correction) and made.checkpoint == checkpoint
        }
        self._rollouts = Counter(corrected.values())
        self._last: Cell | None = None

    def notes(self, name: str) -> Iterator[str]:
        """Tells the operator where the policy `name` has failed, and what follows from that."""
        if not self._failures:
            yield f"{name} has no failed trials, so it runs in the plan's cells in turn."
        if self._failing:
            counts = "; ".join(f"{count} at {cell}" for cell, count in self._failing.items())
            yield f"The cells in which {name} failed trials come first: {counts}."
        if held_out := [str(cell) for cell in self._failures if self._study.store.is_held_out(cell)]:
            yield f"{name} also failed in held-out cells, which are left out: {'; '.join(held_out)}."
        if unplanned := [str(cell) for cell in self._failing if cell not in self._planned]:
            yield (
                "Caution: for a policy that is trained on the corrections, these cells will no longer be "
                f"OOD: {'; '.join(unplanned)}. List them under `held_out` to protect them."
            )

    def next_slot(self) -> Slot:
        """Its index is one that no demo of the cell has, so that its scene is new."""
        change_s = {name: factor.change_s for name, factor in self._study.spec.factors.items()}
        cell = Schedule(self._failing, change_s).next_cell(self._rollouts, self._last)
        self._last = cell = cell or min(self._planned or self.cells, key=self._rollouts.__getitem__)
        self._rollouts[cell] += 1
        used = {entry.index for entry in self._study.store.originals() if entry.tags == dict(cell)}
        return Slot(cell, next(index for index in itertools.count() if index not in used))


def _failures(study: Study, checkpoint: str) -> Counter[Cell]:
    """Trials with a held-out instruction do not count, as no demo may answer them."""
    return Counter(
        study.spec.cell(info.tags)
        for info in (each.info for each in study.store.trials())
        if info.trial
        and info.trial.checkpoint == checkpoint
        and info.outcome == "failure"
        and not info.trial.held_out_instruction
    )
