"""What the operator is asked to arrange before an episode."""

from robot_stack.design.cell import Cell
from robot_stack.design.scene import Scene
from robot_stack.design.spec import StudySpec


def factors_to_change(spec: StudySpec, last: Cell | None, cell: Cell) -> tuple[str, ...]:
    """The factors that the operator must change by hand since the run's `last` episode, if it had one.

    A task and a choice of camera change by themselves, unless the study gives them a `change_s`.
    """
    automatic = {*spec.names("task"), spec.camera_factor}
    by_hand = (name for name, factor in spec.factors.items() if factor.change_s or name not in automatic)
    return tuple(name for name in by_hand if last is None or last[name] != cell[name])


def set_up_text(spec: StudySpec, last: Cell | None, cell: Cell, scene: Scene | None) -> str:
    verb = "Set" if last is None else "Change"
    changes = [f"{verb} the {name} to {cell[name]}." for name in factors_to_change(spec, last, cell)]
    return " ".join(filter(None, [*changes, spec.set_up_text(cell, scene)]))


def success_text(spec: StudySpec, cell: Cell) -> str:
    """A line that says how to judge an episode, if the task has a sentence for that."""
    return f"Success means: {success}\n" if (success := spec.task_for(cell).success) else ""
