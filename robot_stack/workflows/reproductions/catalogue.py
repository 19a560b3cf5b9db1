"""The reproductions, by name."""

from dataclasses import replace

from robot_stack.core.errors import InputError, unknown
from robot_stack.workflows.reproductions import language, remedies, sweeps
from robot_stack.workflows.reproductions.conditions import PanelEntry, Reproduction

_MAKERS = {
    "bridge": remedies.bridge,
    "bridge-size": remedies.bridge_size,
    "objects": remedies.objects,
    "sweeps": sweeps.sweeps,
    "fragmentation": sweeps.fragmentation,
    "language": language.language,
}
NAMES = tuple(_MAKERS)


def reproduction_named(name: str, steps: int | None = None) -> Reproduction:
    if name not in _MAKERS:
        raise InputError(f"There is an {unknown('study', name, NAMES)}")
    found = _MAKERS[name]()

    def changed(entry: PanelEntry) -> PanelEntry:
        recipe = entry.condition.recipe.model_copy(update={"steps": steps} if steps else {})
        return replace(entry, condition=replace(entry.condition, recipe=recipe))

    return replace(
        found, panels=[replace(each, entries=list(map(changed, each.entries))) for each in found.panels]
    )
