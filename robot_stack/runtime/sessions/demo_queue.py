"""Which demo a collection records next."""

from collections.abc import Callable, Sequence

from robot_stack.analysis.audit.bridge_problem import bridge_automatically
from robot_stack.datasets.index import episode_names
from robot_stack.datasets.recorder import SessionContext
from robot_stack.design.forecast import look_ahead
from robot_stack.design.plan import Plan, Slot
from robot_stack.runtime.sessions.demo_saver import report_leftovers


class PlanQueue:
    """The study's plan, up to `count` demos. It needs the study's `collect` lock."""

    max_misses = 5
    """How often in a row the scripted operator may fail at one slot before the run ends."""

    def __init__(self, context: SessionContext, count: int | None, tell: Callable[[str], None]) -> None:
        self._study, self._cameras = context.study, list(context.rig.cameras)
        self._count, self._tell = count, tell
        self._plan, self._seen = self._plan_again()
        for caution in look_ahead(self._plan, count).cautions:
            self._tell(f"Caution: {caution}")
        report_leftovers(self._study, tell)

    @property
    def done(self) -> int:
        return self._plan.done

    @property
    def goal(self) -> int:
        return self._plan.goal(self._count)

    def next_slot(self) -> Slot | None:
        """It takes account of the rejections, retags, bridges and imports since the last call."""
        if self._study_size() != self._seen:
            self._plan, self._seen = self._plan_again()
        return self._plan.next_slot() if self.done < self.goal else None

    def fill(self, slot: Slot) -> None:
        self._plan.fill(slot)
        self._seen = self._seen[0], self._seen[1] + 1

    def _plan_again(self) -> tuple[Plan, tuple[int, int]]:
        if news := bridge_automatically(self._study, self._cameras):
            self._tell(news)
        seen = self._study_size()
        return self._study.plan(), seen

    def _study_size(self) -> tuple[int, int]:
        """The log's size and the number of episodes. The plan changes only with one of them."""
        paths = self._study.paths
        return paths.log.stat().st_size if paths.log.exists() else 0, len(episode_names(paths.episodes))


class FixedQueue:
    """A given list of slots, so that several processes can each fill a part of one study."""

    max_misses = 10

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots, self.done, self.goal = slots, 0, len(slots)

    def next_slot(self) -> Slot | None:
        return self._slots[self.done] if self.done < self.goal else None

    def fill(self, slot: Slot) -> None:
        self.done += 1
