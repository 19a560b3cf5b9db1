"""The kinds of task that a study can plan. A new kind is a subclass of `StudySpec`, and one line here."""

import pkgutil

from robot_stack.design.spec import Design, StudySpec

TASKS = {
    "custom": "robot_stack.design.spec:StudySpec",
    "pick_and_place": "robot_stack.design.tasks.pick_and_place:PickAndPlace",
}


def spec_class(content: object) -> type[Design]:
    """The class for a `study.yaml` with this content: the one whose fields match most of its keys.

    A file with neither `cells` nor the keys of a kind of task is a plain `Design`, as after an import.
    """
    keys = content.keys() if isinstance(content, dict) else set()
    tasks: list[type[StudySpec]] = [pkgutil.resolve_name(each) for each in TASKS.values()]
    kinds: list[type[Design]] = [Design, *tasks]
    return max(kinds, key=lambda kind: len(kind.model_fields.keys() & keys))
