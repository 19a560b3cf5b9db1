"""An entry of `tasks` in `study.yaml`: what the policy, the operator and the judge are told."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated

from pydantic import Field, StringConstraints, model_validator

from robot_stack.core.config import ConfigError, Settings
from robot_stack.core.errors import unknown
from robot_stack.design.names import Name, fill_in, misspelt_placeholder, placeholders
from robot_stack.design.seeding import seeded

MAX_TEXT_LENGTH = 1000

_CONTINUATIONS = ("and ", "but ", "or ", "so ", "then ")
"""In a list in brackets, YAML splits an instruction at its commas."""

Instruction = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT_LENGTH)
]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT_LENGTH)]


class Task(Settings):
    when: dict[Name, Name] = Field(default_factory=dict)
    """The values of the task factors for which this entry holds."""
    instructions: tuple[Instruction, ...] = Field(min_length=1, max_length=200)
    held_out_instructions: tuple[Instruction, ...] = Field(default=(), max_length=200)
    """Phrasings that only trials use."""
    set_up: Sentence = ""
    success: Sentence = ""

    def filled_in(self, cell: Mapping[str, str]) -> "Task":
        """This task with the cell's values in place of the placeholders in its texts."""
        return self.model_copy(
            update={
                "instructions": tuple(fill_in(each, cell) for each in self.instructions),
                "held_out_instructions": tuple(fill_in(each, cell) for each in self.held_out_instructions),
                "set_up": fill_in(self.set_up, cell),
                "success": fill_in(self.success, cell),
            }
        )

    def overlaps(self, other: "Task") -> bool:
        """Whether some cell matches both."""
        return all(other.when.get(name, value) == value for name, value in self.when.items())

    def phrasings(self) -> Iterator[tuple[str, tuple[str, int]]]:
        """Each instruction, held out or not, with its place in this entry."""
        for key in ("instructions", "held_out_instructions"):
            yield from ((text, (key, index)) for index, text in enumerate(getattr(self, key)))

    @model_validator(mode="after")
    def _distinct(self) -> "Task":
        seen = set()
        for text, place in self.phrasings():
            if text.casefold() in seen:
                raise ConfigError(f"the instruction {text!r:.80} is listed twice; keep one.", *place)
            if place[1] and text.startswith(_CONTINUATIONS):
                message = f"{text!r:.80} is half a sentence; put an instruction with a comma in quotes."
                raise ConfigError(message, *place)
            seen.add(text.casefold())
        return self


def pick_evenly(phrasings: Sequence[str], index: int, seed: int) -> str:
    """The phrasing of a cell's episode number `index`. Each round of episodes has every phrasing once.

    The cell has no say, so wording is independent of every factor. The rounds after the first are shuffled,
    so that wording does not follow another cycle, such as the objects' spots.
    """
    round_number, turn = divmod(index, len(phrasings))
    draw = seeded(seed, "phrasings", round_number)
    return sorted(phrasings, key=lambda _: draw())[turn] if round_number else phrasings[turn]


def check_tasks(tasks: Sequence[Task], factors: Collection[str], task_factors: Collection[str]) -> None:
    """Each cell may match one task, and the instructions must tell the tasks apart."""
    owners: dict[str, int] = {}
    for number, task in enumerate(tasks):
        for name in task.when.keys() - set(task_factors):
            message = (
                f"{name!r} is a nuisance, and would show in the instruction; "
                "remove it from `when`, or give it `kind: task`."
            )
            raise ConfigError(message, "tasks", number, "when", name)
        for earlier in (index for index in range(number) if task.overlaps(tasks[index])):
            message = f"this task and task {earlier + 1} hold for the same cells; tell them apart in `when`."
            raise ConfigError(message, "tasks", number)
        for text, place in [*task.phrasings(), (task.set_up, ("set_up",)), (task.success, ("success",))]:
            if typo := misspelt_placeholder(text, factors):
                raise ConfigError(unknown("factor", typo, factors), "tasks", number, *place)
        for text, place in task.phrasings():
            is_fixed = set(placeholders(text)).isdisjoint(task_factors)
            if is_fixed and (owner := owners.setdefault(text.casefold(), number)) != number:
                message = f"task {owner + 1} has the instruction {text!r:.80} too; reword one of them."
                raise ConfigError(message, "tasks", number, *place)
