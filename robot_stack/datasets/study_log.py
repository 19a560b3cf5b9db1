"""Reads and appends to one study's log: its accepted bridges, and the changes to its episodes."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import Decisions
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.renames import Renames
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design


@dataclass(frozen=True)
class StudyLog:
    path: Path
    design: Design

    def append(self, event: log.Event) -> None:
        log.append(self.path, event)

    def decisions(self, renames: Renames | None = None) -> Decisions:
        return Decisions(log.read(self.path), renames)

    def renames(self) -> Renames:
        return Renames.of(log.read(self.path))

    def outdated_names(self) -> Iterator[InputError]:
        """An error for each renamed value that `study.yaml` still has under its old name."""
        design, renames = self.design, self.renames()
        patterns = [*design.held_out, *design.impossible, *(task.when for task in design.tasks)]
        for name, factor in design.factors.items():
            for old in dict.fromkeys([*factor.values, *(each[name] for each in patterns if name in each)]):
                if (new := renames.value(name, old)) != old:
                    yield InputError(
                        f"{self.path.with_name(SPEC_FILE)} has {name}={old}, which was renamed to {new}; "
                        f"write {new} in its place all through that file. A new value needs another name."
                    )

    def accepted_bridges(self) -> list[log.BridgeAccepted]:
        """The bridges that have not been withdrawn, oldest first."""
        return _accepted_bridges(log.read(self.path))

    def bridges(self, *, with_surplus: bool = False) -> Counter[Cell]:
        """The number of demos that accepted bridges have added to the plan, for each cell."""
        demos: Counter[Cell] = Counter()
        events = log.read(self.path)
        renames = Renames.of(events)
        for bridge in _accepted_bridges(events):
            for addition in bridge.add:
                if mismatch := tag_mismatch(self.design, addition.factors, {}):
                    raise InputError(f"{self.path} {mismatch}, or delete the lines of its bridges.")
                cell = self.design.cell(renames.tags(addition.factors))
                demos[cell] += addition.count + addition.surplus * with_surplus
        return demos


def _accepted_bridges(events: Sequence[log.Event]) -> list[log.BridgeAccepted]:
    undone = {event.of for event in events if isinstance(event, log.Undone)}
    return [event for event in events if isinstance(event, log.BridgeAccepted) and event.id not in undone]


def tag_mismatch(design: Design, tags: Mapping[str, str], known: Mapping[str, Sequence[str]]) -> str | None:
    """Says how stored tags no longer fit `study.yaml`, or gives None if they do.

    After a value is renamed there, cells that a policy has seen would count as new ones.
    """
    if tags.keys() != design.factors.keys():
        return f"has the factors {', '.join(tags)}, and {SPEC_FILE} now has others; undo that change"
    for factor, values in known.items():
        if design.factors[factor].values and tags[factor] not in values:
            rename = shlex.join(["robot-stack", "episodes", "rename", "DIR", factor, tags[factor], "NEW"])
            return (
                f"has {factor}={tags[factor]}, which {SPEC_FILE} no longer lists; put the value back or, "
                f"if it has a new name there, run `{rename}`"
            )
    return None
