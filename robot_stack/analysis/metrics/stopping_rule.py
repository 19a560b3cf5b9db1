"""Tells the operator when an evaluation may stop early, without revealing which policy is ahead."""

import math
from collections.abc import Mapping
from typing import Literal

from robot_stack.analysis.metrics import statistics
from robot_stack.analysis.metrics.comparisons import PolicyComparison, compare
from robot_stack.analysis.metrics.trials import TrialEpisode, outcome_row, voided, with_voids
from robot_stack.core.records import Record
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.design.suite import trial_slots

_PAUSING = "Pausing is always safe: the same command resumes."


class StopAdvice(Record):
    state: Literal["too_small", "unsettled", "settled", "complete"]
    """A suite is `too_small` if no result could end it early, and `settled` when one has."""
    text: str

    @property
    def may_stop(self) -> bool:
        return self.state in ("settled", "complete")


class StoppingRule:
    def __init__(self, study: Study, manifests: Mapping[str, Manifest]) -> None:
        self._rows = [outcome_row(TrialEpisode.of(each)) for each in study.store.trials()]
        self._study, self._voids, self._names = study, voided(study), set(manifests)
        self._comparisons = math.comb(len(self._names | {row.policy for row in self._rows}), 2)
        cells = [slot.cell for slot in trial_slots(study.spec) if not slot.held_out_instruction]
        self._scenes = sum(all(each.label(cell) != "seen" for each in manifests.values()) for cell in cells)
        self._settled, self.stopping = self._assess()

    def forecast(self) -> str | None:
        """Says what the smallest difference is that the planned trials detect. None for one policy."""
        if self.stopping is None:
            return None
        opening = f"The suite has {self._scenes} OOD trials for each policy."
        ending = self.stopping.text if self.stopping.state != "unsettled" else _PAUSING
        if (rates := statistics.smallest_gap(self._scenes, self._comparisons)) is None:
            return (
                f"{opening} That is too few to tell any two policies apart; raise trials_per_cell. {ending}"
            )
        return (
            f"{opening} That tells success rates of {rates[0]:.2f} and {rates[1]:.2f} apart "
            f"{statistics.POWER:.0%} of the time; closer ones need more. {ending}"
        )

    def add(self, trial: EpisodeFile) -> None:
        self._rows.append(outcome_row(TrialEpisode.of(trial)))

    def reread_voids(self) -> None:
        self._voids = voided(self._study)

    def new_advice(self) -> str | None:
        """Call it after each scene. It gives a message if one more comparison has become significant."""
        before = self._settled
        self._settled, self.stopping = self._assess()
        return self.stopping.text if self.stopping and self._settled > before else None

    def conclude(self) -> str | None:
        """Call it when no trial remains. It says what the whole suite has settled."""
        if not self._comparisons:
            return None
        ours, total = self._ours()
        settled = sum(each.is_significant for each in ours)
        if total > 1:
            found = f"{settled} of {total} comparisons show a difference in OOD success."
        elif settled:
            found = "The policies' OOD success differs."
        else:
            found = "It shows no difference in OOD success, which does not prove that there is none."
        self.stopping = StopAdvice(state="complete", text=f"The suite is complete. {found}")
        return self.stopping.text

    def _ours(self) -> tuple[list[PolicyComparison], int]:
        """The comparisons so far that involve this run's policies, and how many there will be."""
        comparisons = compare(with_voids(self._rows, self._voids))
        ours = [each for each in comparisons if {each.first, each.second} & self._names]
        return ours, max(len(ours), math.comb(len(self._names), 2))

    def _assess(self) -> tuple[int, StopAdvice | None]:
        """The number of significant comparisons, and the advice that follows from it."""
        if not self._comparisons:
            return 0, None
        if self._scenes < (needed := statistics.fewest_wins(self._comparisons)):
            text = (
                f"No result can end this suite early, as that takes {needed} OOD scenes, so run every trial."
            )
            return 0, StopAdvice(state="too_small", text=f"{text} {_PAUSING}")
        ours, total = self._ours()
        settled = sum(each.may_stop for each in ours)
        if not settled:
            return 0, StopAdvice(
                state="unsettled", text=f"No difference in OOD success is settled yet. {_PAUSING}"
            )
        if settled < total:
            text = f"{settled} of {total} comparisons are settled. {_PAUSING}"
            return settled, StopAdvice(state="unsettled", text=text)
        text = "You may stop here: the policies' OOD success differs, by a sequential test."
        return settled, StopAdvice(state="settled", text=text)
