"""The reproductions, by name."""

from dataclasses import replace

from robot_stack.core.errors import InputError, unknown
from robot_stack.workflows.reproductions import families, language, mitigations, sweeps
from robot_stack.workflows.reproductions.conditions import PanelEntry, Reproduction

_REPRODUCTIONS = {
    "bridge": mitigations.bridge,
    "bridge-size": mitigations.bridge_size,
    "objects": mitigations.objects,
    "sweeps": sweeps.sweeps,
    "fragmentation": sweeps.fragmentation,
    "families": families.families,
    "language": language.language,
}
NAMES = tuple(_REPRODUCTIONS)


def reproduction_named(name: str, steps: int | None = None) -> Reproduction:
    if name not in _REPRODUCTIONS:
        raise InputError(f"There is an {unknown('study', name, NAMES)}")
    found = _REPRODUCTIONS[name]()

    def changed(entry: PanelEntry) -> PanelEntry:
        train_config = entry.condition.train_config.model_copy(update={"steps": steps} if steps else {})
        return replace(entry, condition=replace(entry.condition, train_config=train_config))

    return replace(
        found, panels=[replace(each, entries=list(map(changed, each.entries))) for each in found.panels]
    )
