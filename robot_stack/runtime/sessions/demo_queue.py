"""Stores a collection's takes, tells the operator how each went, and knows which slot is next."""

from robot_stack.analysis.audit.bridge_problem import bridge_automatically
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import SHORT_ID
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.index import episode_names
from robot_stack.datasets.info import Outcome
from robot_stack.datasets.quality_check import figures, flaws
from robot_stack.datasets.recorder import EpisodeRecorder, SessionContext, check_room, set_aside_leftovers
from robot_stack.design.forecast import look_ahead
from robot_stack.design.plan import Plan, Slot
from robot_stack.runtime.operator.status import QualityResult


class DemoQueue:
    def __init__(
        self, sitting: SessionContext, count: int | None, listener: Listener, *, attended: bool
    ) -> None:
        self._study = study = sitting.study
        self._cameras, self._count, self._listener, self._attended = (
            list(sitting.rig.cameras),
            count,
            listener,
            attended,
        )
        self._plan, self._seen = self._plan_again()
        for caution in look_ahead(self._plan, count).cautions:
            self._tell(f"Caution: {caution}")
        self.in_doubt: EpisodeFile | None = None
        """A flawed episode. It is saved already, so that nothing is lost while the operator decides."""
        self.verdict: QualityResult | None = None
        if leftovers := set_aside_leftovers(study, "demo"):
            self._tell(
                f"Takes that an earlier run left unfinished are now in {study.paths.set_aside}: {leftovers}."
            )

    @property
    def done(self) -> int:
        return self._plan.done

    @property
    def goal(self) -> int:
        return self._plan.goal(self._count)

    def next_slot(self) -> Slot | None:
        """It follows the rejections, retags, bridges and imports of the meantime."""
        if self._extent() != self._seen:
            self._plan, self._seen = self._plan_again()
        if self.done >= self.goal:
            self._listener(Progress(1, 1))
            return None
        check_room(self._study)
        return self._plan.next_slot()

    def changes_for(self, slot: Slot) -> list[str]:
        """The factors that are costly to change, and differ from the last demo's."""
        return self._plan.schedule.costly_changes(self._plan.last, slot.cell)

    def keep(self, take: EpisodeRecorder, outcome: Outcome) -> None:
        episode = take.keep(outcome)
        info = episode.info
        assert info.measurements is not None
        self._plan.fill(info.slot)
        self._seen = self._seen[0], self._seen[1] + 1
        found = flaws(info, self._study.design.quality)
        verdict = f"Flawed: {'; '.join(found)}." if found else "Good."
        self._tell(
            f"Kept {info.cell} as {episode.path.stem}: {outcome}, {figures(info.measurements)}. {verdict}"
        )
        doubts = found + ["the task was not done"] * (outcome == "failure")
        self.verdict = QualityResult(
            grade="flawed" if doubts else "good",
            text="; ".join(doubts) or f"saved as {episode.path.stem}",
            figures=figures(info.measurements),
        )
        self.in_doubt = episode if found and self._attended else None

    def settle(self, *, keep: bool) -> None:
        episode, self.in_doubt = self.in_doubt, None
        if episode is not None and not keep:
            reason = "; ".join(flaws(episode.info, self._study.design.quality))
            self._study.log.append(log.Rejected(episodes=(episode.info.id,), reason=reason))
            self.verdict = QualityResult(grade="not_kept", text=reason)
            self._tell(f"Rejected {episode.path.stem}. Its slot is back in the plan.")

    def set_aside(self, take: EpisodeRecorder | None, reason: str) -> None:
        stored = take is not None and take.set_aside(reason)
        where = f", and is set aside as {take.id[:SHORT_ID]}" if take and stored else ""
        self.verdict = QualityResult(grade="not_kept", text=f"{reason}{where}")
        self._tell(f"The episode was not kept{where}.")

    def _plan_again(self) -> tuple[Plan, tuple[int, int]]:
        if news := bridge_automatically(self._study, self._cameras):
            self._tell(news)
        seen = self._extent()
        return self._study.plan(), seen

    def _tell(self, message: str) -> None:
        self._listener(Progress(0, 0, message, needs_operator=self._attended, is_record=True))

    def _extent(self) -> tuple[int, int]:
        """The log's size and the number of episodes. The plan changes only with one of them."""
        log_file = self._study.paths.log
        return log_file.stat().st_size if log_file.exists() else 0, len(
            episode_names(self._study.paths.episodes)
        )
