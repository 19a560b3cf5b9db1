"""The reproductions, by name."""

import pkgutil
from dataclasses import replace

from robot_stack.analysis.report.reproduction import tables_of, write_reproduction
from robot_stack.core import extras
from robot_stack.core.errors import InputError, unknown
from robot_stack.workflows.reproductions import families, language, mitigations, sweeps
from robot_stack.workflows.reproductions.conditions import PanelEntry, Reproduction
from robot_stack.workflows.reproductions.request import Request, Written
from robot_stack.workflows.reproductions.results import sections_of
from robot_stack.workflows.reproductions.runner import run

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
"""The studies on the arm, which one runner serves."""

_RUNNERS = {
    **dict.fromkeys(NAMES, f"{__name__}:reproduce_on_arm"),
    "objectnav": "robot_stack.workflows.reproductions.objectnav.study:reproduce",
}


def reproduce(request: Request) -> Written:
    if request.name not in _RUNNERS:
        raise InputError(f"There is an {unknown('study', request.name, _RUNNERS)}")
    extras.require("sim", "policy")
    written: Written = pkgutil.resolve_name(_RUNNERS[request.name])(request)
    return written


def reproduce_on_arm(request: Request) -> Written:
    reproduction = reproduction_named(request.name, request.steps)
    run(reproduction, request)
    sections = sections_of(reproduction, request.out, request.seeds)
    return Written(
        write_reproduction(request.out, request.name, request.seeds, sections), tables_of(sections)
    )


def reproduction_named(name: str, steps: int | None = None) -> Reproduction:
    found = _REPRODUCTIONS[name]()

    def changed(entry: PanelEntry) -> PanelEntry:
        train_config = entry.condition.train_config.model_copy(update={"steps": steps} if steps else {})
        return replace(entry, condition=replace(entry.condition, train_config=train_config))

    return replace(
        found, panels=[replace(each, entries=list(map(changed, each.entries))) for each in found.panels]
    )
