"""Which factor a swap changes, and the instruction that goes with its new value."""

import re
from typing import Literal

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell


def swapped_factor(study: Study, asked: str | None, kind: Literal["task", "nuisance"]) -> str:
    design = study.design
    if asked is not None:
        if asked not in design.factors:
            raise InputError(f"--factor: {unknown('factor', asked, design.factors)}")
        return asked
    if named := getattr(design, "target_factor" if kind == "task" else "background_factor", None):
        return str(named)
    candidates = [name for name in design.names(kind) if name != design.camera_factor]
    if len(candidates) != 1 or study.is_planned:
        thing = "object" if kind == "task" else "cloth"
        raise InputError(f"It is not known which factor names the {thing}; give one with --factor.")
    return candidates[0]


def reworded(study: Study, demo: EpisodeFile, cell: Cell, factor: str) -> str:
    """The actions still go to the same place, so the instruction must name what is now there."""
    info = demo.info
    if study.is_planned and info.instruction == study.spec.instruction_for(info.tags):
        return study.spec.instruction_for(cell)
    old, new = (words_of(each[factor]) for each in (info.tags, cell))
    pattern = r"[\s_]+".join(map(re.escape, old.split()))
    text, found = re.subn(rf"(?<!\w){pattern}(?!\w)", lambda _: new, info.instruction, flags=re.IGNORECASE)
    if not found and study.design.factors[factor].kind == "task":
        raise InputError(
            f"The instruction of {demo.path.stem} does not say {old!r}, so it cannot be rewritten; "
            "change it with `robot-stack episodes retag --instruction`."
        )
    return text


def words_of(value: str) -> str:
    return value.replace("_", " ")
