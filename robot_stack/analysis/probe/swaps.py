"""Which factors can be changed in a recording, one at a time, and what they are changed to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from robot_stack.core.grouping import group_by
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design, StudySpec


@dataclass(frozen=True)
class ProbeInput:
    """The part of an observation that can be swapped. The joints are always the recorded ones."""

    cameras: Mapping[str, str]
    """The camera of each image slot."""
    instruction: str
    cell: Cell = field(compare=False)
    """The cell whose values the instruction names."""

    @classmethod
    def of(cls, demo: EpisodeFile) -> "ProbeInput":
        return cls(demo.info.image_slots, demo.info.instruction, demo.info.cell)


class Swaps:
    """Swaps only to values that `demos` have, as even a policy with no shortcut may react to a new one."""

    def __init__(self, design: Design, demos: Sequence[EpisodeFile]) -> None:
        self._design, self._tasks = design, design.names("task")
        self._values = {name: sorted({demo.info.tags[name] for demo in demos}) for name in design.factors}
        self._shown = {pair for demo in demos for pair in demo.info.image_slots.items()}
        self._wordings = group_by(demos, lambda demo: demo.info.cell)
        self._instructions = {self._task(demo.info.cell): demo.info.instruction for demo in reversed(demos)}

    def of(self, demo: EpisodeFile) -> dict[str, list[ProbeInput]]:
        """For each factor that can be swapped in this demo, the inputs that differ in it alone."""
        own = ProbeInput.of(demo)
        found = {
            name: [
                replace(own, instruction=text, cell=cell)
                for cell, text in self._other_instructions(demo, name)
            ]
            for name in self._tasks
        }
        for slot, name in self._design.slot_factors.items():
            if name not in self._tasks and slot in own.cameras:
                others = (each for each in demo.cameras() if (slot, each) in self._shown)
                views = ({**own.cameras, slot: each} for each in sorted(others) if each != own.cameras[slot])
                found[name] = [replace(own, cameras=each) for each in views]
        return {name: inputs for name, inputs in found.items() if inputs}

    def rephrasings(self, demo: EpisodeFile) -> list[ProbeInput]:
        """The inputs that ask for the same task in the words of the cell's other demos."""
        own = ProbeInput.of(demo)
        others = {each.info.instruction for each in self._wordings[demo.info.cell]} - {own.instruction}
        return [replace(own, instruction=each) for each in sorted(others)]

    def why_not_swapped(self, factor: str) -> str:
        if len(self._values[factor]) == 1:
            return "it has the same value in all these demos"
        if factor in self._tasks:
            return "no other instruction differs in it alone"
        if factor in self._design.slot_factors.values():
            return "the demos lack each other's cameras"
        for camera in (name for name, each in self._design.camera_positions.items() if each == factor):
            return f"it says where the camera {camera} stands, and no demo was filmed from two positions"
        if not (self._design.camera_factor or self._design.images):
            return "a recording shows only one value of it, unless study.yaml names it as camera_factor"
        return "a recording shows only one value of it"

    def _other_instructions(self, demo: EpisodeFile, factor: str) -> list[tuple[Cell, str]]:
        cell, own = demo.info.cell, demo.info.instruction
        others = [cell.replacing(factor, value) for value in self._values[factor] if value != cell[factor]]
        if isinstance(self._design, StudySpec) and self._design.reword(own, cell, cell):
            worded = [self._design.reword(own, cell, other) or own for other in others]
        else:
            worded = [self._instructions.get(self._task(other), own) for other in others]
        return [(other, text) for other, text in zip(others, worded, strict=True) if text != own]

    def _task(self, cell: Cell) -> tuple[str, ...]:
        return tuple(cell[name] for name in self._tasks)
