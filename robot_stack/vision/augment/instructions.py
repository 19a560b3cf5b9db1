"""Finds the factor that a swap changes, and rewrites the instruction for its new value."""

import re
from typing import Literal

from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.design.cell import Cell
from robot_stack.design.names import words_of
from robot_stack.design.spec import Design, StudySpec


def swapped_factor(design: Design, asked: str | None, kind: Literal["task", "nuisance"]) -> str:
    if asked is not None:
        check_choice("--factor", "factor", asked, design.factors)
        return asked
    if named := getattr(design, "target_factor" if kind == "task" else "background_factor", None):
        return str(named)
    candidates = [name for name in design.names(kind) if name != design.camera_factor]
    if len(candidates) != 1 or isinstance(design, StudySpec):
        thing = "object" if kind == "task" else "background"
        raise InputError(f"It is not known which factor names the {thing}; give one with --factor.")
    return candidates[0]


def reworded(design: Design, demo: EpisodeFile, cell: Cell, factor: str) -> str:
    """The demo's instruction for the new `cell`. The actions stay, so it must name what they now reach."""
    info = demo.info
    if isinstance(design, StudySpec) and (worded := design.reword(info.instruction, info.tags, cell)):
        return worded
    old, new = (words_of(each[factor]) for each in (info.tags, cell))
    pattern = r"[\s_]+".join(map(re.escape, old.split()))
    text, found = re.subn(rf"(?<!\w){pattern}(?!\w)", lambda _: new, info.instruction, flags=re.IGNORECASE)
    if not found and design.factors[factor].kind == "task":
        raise InputError(
            f"The instruction of {demo.path.stem} does not say {old!r}, so it cannot be rewritten; "
            "change it with `robot-stack episodes retag --instruction`."
        )
    return text
