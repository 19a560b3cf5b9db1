"""What the simulator can and cannot do for a study. It knows one task: putting an object on a plate."""

import re
from collections.abc import Collection, Iterator

from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import factor_of
from robot_stack.design.names import words_of
from robot_stack.design.spec import StudySpec
from robot_stack.design.tasks.pick_and_place import PickAndPlace

_OTHER_VERBS = (
    "brush clean close cut draw erase flatten flip fold hammer hang insert knock open peel plug pour press "
    "pull push roll rotate scoop screw shake shut slide spray stack stir sweep switch throw tie toss turn "
    "twist unfold unplug unscrew unstack unzip wash wave wipe write zip"
)
_OTHER_TASK = re.compile(
    rf"(?:^|[,.;] *|\b(?:and|then|please) +)(?:{_OTHER_VERBS.replace(' ', '|')})\b", re.IGNORECASE
)
"""Matches an instruction in which a clause starts with one of those verbs."""


def impossible_instruction(spec: StudySpec, cells: Collection[Cell]) -> str | None:
    """An instruction of these cells that the simulator can neither demonstrate nor judge, if there is one."""
    instructions = (text for cell in cells for text in spec.task_for(cell).instructions)
    has_scene = isinstance(spec, PickAndPlace)
    return next((text for text in instructions if not has_scene or _OTHER_TASK.search(text)), None)


def simulation_cautions(spec: StudySpec, cells: Collection[Cell]) -> Iterator[str]:
    """Says what a simulated episode of these cells will not show."""
    shown = {spec.camera_factor, *map(factor_of, spec.images.values()), *spec.camera_positions.values()}
    if isinstance(spec, PickAndPlace):
        shown |= {spec.target_factor, spec.background_factor}
        for cell in cells:
            if "plate" not in (text := spec.task_for(cell).instructions[0]).lower():
                target = words_of(cell[spec.target_factor])
                yield f'In the simulator, "{text}" means to put the {target} on the plate.'
                break
    else:
        yield "The simulator has only a bare table for these tasks, and the arm moves only if you drive it."
    varied = [name for name in spec.factors if len({cell[name] for cell in cells}) > 1]
    if hidden := [name for name in varied if name not in shown]:
        factors = f"factor{'s' * (len(hidden) > 1)} {' and '.join(hidden)}"
        yield f"The simulator cannot show the {factors}, so the images are alike for every value."
