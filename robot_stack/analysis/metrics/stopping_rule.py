"""Tells the operator when an evaluation may stop early, without revealing which policy is ahead."""

import math
from collections.abc import Mapping

from robot_stack.analysis.metrics import statistics
from robot_stack.analysis.metrics.comparisons import compare
from robot_stack.analysis.metrics.trials import TrialEpisode, outcome_row
from robot_stack.core.grouping import group_by
from robot_stack.core.records import Record
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.design.suite import trial_slots


class StopAdvice(Record):
    may_stop: bool
    text: str


class StoppingRule:
    def __init__(self, study: Study, manifests: Mapping[str, Manifest]) -> None:
        self._rows = [outcome_row(TrialEpisode.of(each)) for each in study.store.trials()]
        self._names = set(manifests)
        self._comparisons = math.comb(len(self._names | {row.policy for row in self._rows}), 2)
        cells = [slot.cell for slot in trial_slots(study.spec) if not slot.held_out_instruction]
        self._scenes = sum(all(each.label(cell) != "seen" for each in manifests.values()) for cell in cells)
        self._settled, self.stopping = 0, self._assess()[1]

    def forecast(self) -> str | None:
        """Says what the smallest difference is that the planned trials detect. None for one policy."""
        if not self._comparisons:
            return None
        opening = f"The suite has {self._scenes} OOD trials for each policy."
        if (rates := statistics.smallest_gap(self._scenes, self._comparisons)) is None:
            return f"{opening} That is too few to tell any two policies apart; raise trials_per_cell."
        return (
            f"{opening} That tells success rates of {rates[0]:.2f} and {rates[1]:.2f} apart "
            f"{statistics.POWER:.0%} of the time; closer ones need more."
        )

    def add(self, trial: EpisodeFile) -> None:
        self._rows.append(outcome_row(TrialEpisode.of(trial)))

    def new_advice(self) -> str | None:
        """Call it after each scene. It gives a message if one more comparison has become significant."""
        before = self._settled
        self._settled, self.stopping = self._assess()
        return self.stopping.text if self.stopping and self._settled > before else None

    def _assess(self) -> tuple[int, StopAdvice | None]:
        """The number of significant comparisons, and the advice that follows from it."""
        if not self._comparisons:
            return 0, None
        comparisons = compare(group_by(self._rows, lambda row: row.policy))
        ours = [each for each in comparisons if {each.first, each.second} & self._names]
        settled = sum(each.may_stop for each in ours)
        if not settled:
            return 0, StopAdvice(may_stop=False, text="No difference in OOD success is settled yet.")
        if settled < (total := max(len(ours), math.comb(len(self._names), 2))):
            return settled, StopAdvice(may_stop=False, text=f"{settled} of {total} comparisons are settled.")
        text = "You may stop here: the policies' OOD success differs, by a sequential test."
        return settled, StopAdvice(may_stop=True, text=text)
