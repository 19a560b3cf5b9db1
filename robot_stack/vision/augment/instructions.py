"""Finds the factor that a swap changes, and rewrites the instruction for its new value."""

import re
from typing import Literal

from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.design.cell import Cell
from robot_stack.design.names import words_of
from robot_stack.design.spec import Design, StudySpec
from robot_stack.design.tasks.pick_and_place import PickAndPlace


def swapped_factor(design: Design, asked: str | None, kind: Literal["task", "nuisance"]) -> str:
    if asked is not None:
        check_choice("--factor", "factor", asked, design.factors)
        if asked in design.view_factors:
            raise InputError(
                f"The factor {asked!r} changes the camera's view; use `augment viewpoint` for it."
            )
        return asked
    if named := getattr(design, "target_factor" if kind == "task" else "background_factor", None):
        return str(named)
    candidates = [name for name in design.names(kind) if name not in design.view_factors]
    if len(candidates) != 1 or isinstance(design, StudySpec):
        thing = "object" if kind == "task" else "background"
        raise InputError(f"It is not known which factor names the {thing}; give one with --factor.")
    return candidates[0]


def reworded(design: Design, demo: EpisodeFile, cell: Cell, factor: str) -> str:
    """The demo's instruction for the new `cell`. The actions stay, so it must name what they now reach."""
    info = demo.info
    check_same_motion(design, info.cell, cell, factor)
    if isinstance(design, StudySpec) and (worded := design.reword(info.instruction, info.tags, cell)):
        return worded
    old, new = (words_of(each[factor]) for each in (info.tags, cell))
    text, found = _renamed(info.instruction, old, new)
    if not found and design.factors[factor].kind == "task":
        raise InputError(
            f"The instruction of {demo.path.stem} does not say {old!r}, so it cannot be rewritten; "
            "change it with `robot-stack episodes retag --instruction`."
        )
    return text


def check_same_motion(design: Design, before: Cell, after: Cell, factor: str) -> None:
    """Refuses a swap between two of a lab's own tasks, unless their instructions differ only in a name."""
    if not isinstance(design, StudySpec) or isinstance(design, PickAndPlace):
        return
    after = before.replacing(factor, after[factor])
    old, new = words_of(before[factor]), words_of(after[factor])
    renamed = {_renamed(each, old, new)[0].casefold() for each in design.task_for(before).instructions}
    names = design.task_name(before), design.task_name(after)
    if names[0] != names[1] and renamed.isdisjoint(map(str.casefold, design.task_for(after).instructions)):
        raise InputError(
            f"The tasks {' and '.join(names)} differ in more than an object's name, so one's actions would "
            "not carry out the other's instruction; record the missing cells with `robot-stack bridge`."
        )


def _renamed(instruction: str, old: str, new: str) -> tuple[str, int]:
    """The instruction with `new` in place of the words `old`, and how often they occurred."""
    pattern = r"[\s_]+".join(map(re.escape, old.split()))
    return re.subn(rf"(?<!\w){pattern}(?!\w)", lambda _: new, instruction, flags=re.IGNORECASE)
