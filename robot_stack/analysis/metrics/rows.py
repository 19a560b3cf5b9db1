"""A trial as one row of results, whether it comes from a study or from a lab's own table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from robot_stack.design.suite import Grade

DID_NOTHING: Literal["did nothing"] = "did nothing"
THIRD: Literal["third"] = "third"

Score = float | Literal["did nothing", "third"]
"""A shortcut score: 1 if the policy went for the decoy, 0 for the target, and 0.5 in between.

A trial that did nothing, or went for a third object or task, has that outcome in place of a number.
"""


def number_of(score: Score | None) -> float | None:
    return None if isinstance(score, str) else score


@dataclass(frozen=True)
class Attempt:
    """What a trial went for."""

    score: Score | None = None
    """None if there is nothing to score it against."""
    row: int | None = None
    """The row of its states at which that was decided."""
    third: str = ""
    """The name of the third object or task."""


@dataclass(frozen=True)
class Row:
    id: str
    policy: str
    success: bool
    ood: bool
    shortcut: Score | None
    """The automatic score, or a table's. None if there is nothing to score."""
    scene: str | None = None
    """Rows of two policies with the same scene are a pair."""
    checkpoint: str = ""
    cell: str = ""
    instruction: str = ""
    held_out_instruction: bool = False
    """The instruction is a phrasing that no demo has. Such trials are summarised apart from all others."""
    third: str = ""
    grade: Grade | None = None
    positions: str = ""
    """What the automatic score rests on: the objects' positions by "mark" or "plan", or the "demos"."""
    spl: float | None = None
    final_distance_m: float | None = None
    length_s: float | None = None
    ratings: Mapping[str, Score] = field(default_factory=dict)
    void: bool = False
    """A void trial is no success and has no score. It is only in the figures that count voids as failures."""
    planned: int | None = None
    """How many trials its suite had for each policy, if that is known."""

    @property
    def is_compared(self) -> bool:
        """Whether it is one of the OOD trials on which policies are compared."""
        return self.ood and not self.held_out_instruction

    @property
    def human_score(self) -> Score | None:
        """The mean of the raters' scores, unless most of them saw no attempt."""
        numbers = [each for each in self.ratings.values() if not isinstance(each, str)]
        if 2 * len(numbers) < len(self.ratings):
            return DID_NOTHING
        return sum(numbers) / len(numbers) if numbers else None


@dataclass(frozen=True)
class Voided:
    """A trial that does not count."""

    id: str
    policy: str
    """Empty if its file cannot be read."""
    reason: str
    row: Row | None = None
    """None if it is not known which figures it belongs to."""
