"""Which factors can be changed in a recording, one at a time, and what they are changed to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from robot_stack.datasets.episode import EpisodeFile
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design, StudySpec


@dataclass(frozen=True)
class ProbeInput:
    """The part of an observation that can be swapped. The joints are always the recorded ones."""

    camera: str
    instruction: str

    @classmethod
    def of(cls, demo: EpisodeFile) -> "ProbeInput":
        return cls(demo.info.camera, demo.info.instruction)


class Swaps:
    """Swaps only to values that `demos` have, as even a policy with no shortcut may react to a new one."""

    def __init__(self, design: Design, demos: Sequence[EpisodeFile]) -> None:
        self._design, self._tasks = design, design.names("task")
        self._values = {name: sorted({demo.info.tags[name] for demo in demos}) for name in design.factors}
        self._cameras = {demo.info.camera for demo in demos}
        self._instructions = {self._task(demo.info.cell): demo.info.instruction for demo in reversed(demos)}

    def of(self, demo: EpisodeFile) -> dict[str, list[ProbeInput]]:
        """For each factor that can be swapped in this demo, the inputs that differ in it alone."""
        own = ProbeInput.of(demo)
        found = {
            name: [replace(own, instruction=each) for each in self._other_instructions(demo, name)]
            for name in self._tasks
        }
        if (name := self._design.camera_factor) in self._design.names("nuisance"):
            others = self._cameras.intersection(demo.cameras()) - {own.camera}
            found[name] = [replace(own, camera=each) for each in sorted(others)]
        return {name: inputs for name, inputs in found.items() if inputs}

    def why_not_swapped(self, factor: str) -> str:
        if len(self._values[factor]) == 1:
            return "it has the same value in all these demos"
        if factor in self._tasks:
            return "no other instruction differs in it alone"
        if factor == self._design.camera_factor:
            return "the demos lack each other's cameras"
        if self._design.camera_factor is None:
            return "a recording shows only one value of it, unless study.yaml names it as camera_factor"
        return "a recording shows only one value of it"

    def _other_instructions(self, demo: EpisodeFile, factor: str) -> list[str]:
        cell, own = demo.info.cell, demo.info.instruction
        others = [cell.replacing(factor, value) for value in self._values[factor] if value != cell[factor]]
        if isinstance(self._design, StudySpec) and self._design.reword(own, cell, cell):
            worded = [self._design.reword(own, cell, other) or own for other in others]
        else:
            worded = [self._instructions.get(self._task(other), own) for other in others]
        return [each for each in worded if each != own]

    def _task(self, cell: Cell) -> tuple[str, ...]:
        return tuple(cell[name] for name in self._tasks)
