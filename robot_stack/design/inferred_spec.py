"""Infers tasks and base cells from the demos of a study whose file plans none, as after an import."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from robot_stack.core.grouping import group_by
from robot_stack.design.cell import Cell
from robot_stack.design.names import words_of
from robot_stack.design.spec import Design, PlannedCell, StudySpec
from robot_stack.design.task import Task


@dataclass(frozen=True, slots=True)
class DemoLabels:
    """What planning needs to know of a recorded demo."""

    tags: dict[str, str]
    index: int
    instruction: str
    imported: bool


def infer_spec(
    design: Design, demos: Sequence[DemoLabels], bridges: Collection[Cell], image_slots: Mapping[str, str]
) -> StudySpec:
    """The design, with values, tasks and cells from the demos, and their `image_slots` if it names no camera.

    The file's own `tasks` come first. Nothing is validated, as a dataset need not keep the rules of a file:
    its instructions may be long, and two of its tasks may share one.
    """
    cells = [design.cell(demo.tags) for demo in demos]
    base = Counter(
        cell
        for cell, demo in zip(cells, demos, strict=True)
        if (demo.imported or cell not in bridges) and cell not in design.held_out_cells
    )
    factors = {}
    for name, factor in design.factors.items():
        found = dict.fromkeys(cell[name] for cell in (*cells, *bridges))
        factors[name] = factor.model_copy(update={"values": factor.values or tuple(found)})
    inferred: dict[str, Any] = {
        "factors": factors,
        "images": design.images or ({} if design.camera_factor else dict(image_slots)),
        "tasks": (*design.tasks, *_tasks_of(demos, design.names("task"))),
        "cells": tuple(PlannedCell.model_construct(factors=dict(cell), count=n) for cell, n in base.items()),
    }
    return StudySpec.model_construct(**dict(design) | inferred)


def _tasks_of(demos: Sequence[DemoLabels], task_factors: Sequence[str]) -> list[Task]:
    """Each task that has demos, with their phrasings. A pattern that they all share serves for new values."""
    tasks, patterns = [], []
    for when, alike in group_by(demos, lambda demo: Cell({n: demo.tags[n] for n in task_factors})).items():
        phrasings = tuple(dict.fromkeys(demo.instruction for demo in alike))
        tasks.append(Task.model_construct(when=dict(when), instructions=phrasings))
        patterns.append([pattern for text in phrasings if (pattern := _pattern_of(text, when))])
    shared = [each for each in dict.fromkeys(patterns[0]) if all(each in own for own in patterns)]
    return [*tasks, Task.model_construct(instructions=tuple(shared))] if shared else tasks


def _pattern_of(instruction: str, values: Mapping[str, str]) -> str | None:
    """With object=cup, "lift the cup" gives "lift the {object}". None unless it mentions every value."""
    for name, value in values.items():
        words = r"[\s_]+".join(map(re.escape, words_of(value).split()))
        parts = re.split(rf"(?<![\w{{]){words}(?![\w}}])", instruction, flags=re.IGNORECASE)
        if len(parts) == 1:
            return None
        instruction = f"{{{name}}}".join(parts)
    return instruction
