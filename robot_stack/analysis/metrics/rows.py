"""A trial as one row of results, whether it comes from a study or from a lab's own table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from robot_stack.design.suite import Grade

DID_NOTHING: Literal["did nothing"] = "did nothing"

Score = float | Literal["did nothing"]
"""A shortcut score: 1 if the policy went for the decoy, 0 for the target, and 0.5 in between."""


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
    grade: Grade | None = None
    positions: str = ""
    """The source of the object positions that the automatic score used: "mark" or "plan"."""
    spl: float | None = None
    final_distance_m: float | None = None
    length_s: float | None = None
    ratings: Mapping[str, Score] = field(default_factory=dict)

    @property
    def human_score(self) -> Score | None:
        """The mean of the raters' scores, unless most of them saw no attempt."""
        numbers = [each for each in self.ratings.values() if each != DID_NOTHING]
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
