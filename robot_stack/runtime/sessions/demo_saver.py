"""Saves each demo, runs its quality check, and tells the operator the result."""

from collections.abc import Callable

from robot_stack.datasets import log
from robot_stack.datasets.catalogue import SHORT_ID
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import Outcome
from robot_stack.datasets.quality_check import figures, flaws
from robot_stack.datasets.recorder import EpisodeRecorder, set_aside_leftovers
from robot_stack.datasets.study import Study
from robot_stack.runtime.operator.status import EpisodeResult


def report_leftovers(study: Study, tell: Callable[[str], None]) -> None:
    """Sets aside the demos of a run that died, and says so. It needs the study's `collect` lock."""
    if count := set_aside_leftovers(study, "demo"):
        tell(f"Episodes that an earlier run left unfinished are now in {study.paths.set_aside}: {count}.")


class DemoSaver:
    def __init__(self, study: Study, tell: Callable[[str], None], *, asks: bool) -> None:
        """If it `asks`, a flawed demo waits for the operator's decision."""
        self._study, self._tell, self._asks = study, tell, asks
        self.undecided: EpisodeFile | None = None
        """A flawed demo. It is saved already, so that nothing is lost while the operator decides."""
        self.result: EpisodeResult | None = None

    def keep(self, recorder: EpisodeRecorder, outcome: Outcome) -> None:
        episode = recorder.keep(outcome)
        info, name = episode.info, episode.path.stem
        assert info.measurements is not None
        found, measured = flaws(info, self._study.design.quality), figures(info.measurements)
        quality = f"Flawed: {'; '.join(found)}." if found else "Good."
        ending = "a correction" if info.correction else outcome
        self._tell(f"Kept {info.cell} as {name}: {ending}, {measured}. {quality}")
        problems = found + ["the task was not done"] * (outcome == "failure")
        self.result = EpisodeResult(
            grade="flawed" if problems else "good",
            text="; ".join(problems) or f"saved as {name}",
            figures=measured,
        )
        self.undecided = episode if found and self._asks else None

    def decide(self, *, keep: bool) -> None:
        """Keeps or rejects the undecided demo."""
        episode, self.undecided = self.undecided, None
        if episode is not None and not keep:
            reason = "; ".join(flaws(episode.info, self._study.design.quality))
            self._study.log.append(log.Rejected(episodes=(episode.info.id,), reason=reason))
            self.result = EpisodeResult(grade="not_kept", text=reason)
            self._tell(f"Rejected {episode.path.stem}. Its slot is back in the plan.")

    def set_aside(self, recorder: EpisodeRecorder | None, reason: str) -> None:
        stored = recorder is not None and recorder.set_aside(reason)
        where = f" Its recording is set aside as {recorder.id[:SHORT_ID]}." if recorder and stored else ""
        self.result = EpisodeResult(grade="not_kept", text=f"{reason}.{where}")
        self._tell(f"The episode was not kept.{where}")
