"""From trials to the figures that a paper reports."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from robot_stack.core.errors import InputError
from robot_stack.data.episode import Episode
from robot_stack.data.info import Trial
from robot_stack.design.scene import Scene

_Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class TrialEpisode:
    episode: Episode
    trial: Trial

    @property
    def scene(self) -> Scene:
        assert self.episode.info.scene is not None
        return self.episode.info.scene

    @property
    def succeeded(self) -> bool:
        return self.episode.info.outcome == "success"


@dataclass(frozen=True)
class Summary:
    n: int
    successes: int
    success: float | None
    success_ci: tuple[float, float]
    shortcut: float | None
    n_scored: int


@dataclass(frozen=True)
class PolicyResult:
    checkpoint: str
    ood: Summary
    in_distribution: Summary


def wilson_interval(successes: int, n: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a rate. With no trials it is all of 0 to 1."""
    spread = _Z_95 * math.sqrt((successes * (n - successes) / n if n else 0) + _Z_95**2 / 4)
    centre, weight = successes + _Z_95**2 / 2, n + _Z_95**2
    low, high = (centre - spread) / weight, (centre + spread) / weight
    return (0.0 if successes == 0 else low, 1.0 if successes == n else high)


def summarise(trials: Sequence[TrialEpisode]) -> Summary:
    n, successes = len(trials), sum(each.succeeded for each in trials)
    scores = [each.trial.shortcut for each in trials if each.trial.shortcut is not None]
    return Summary(
        n=n,
        successes=successes,
        success=successes / n if n else None,
        success_ci=wilson_interval(successes, n),
        shortcut=fmean(scores) if scores else None,
        n_scored=len(scores),
    )


def by_policy(episodes: Iterable[Episode]) -> dict[str, list[TrialEpisode]]:
    """Groups trials by their policy's name, which must stand for one checkpoint."""
    groups: defaultdict[str, list[TrialEpisode]] = defaultdict(list)
    for episode in episodes:
        if trial := episode.info.trial:
            group = groups[trial.policy]
            if group and group[0].trial.checkpoint != trial.checkpoint:
                raise InputError(
                    f"{episode.path} and {group[0].episode.path.name} ran different checkpoints under the "
                    f"name {trial.policy!r}; move the trials of one out of the study."
                )
            group.append(TrialEpisode(episode, trial))
    return dict(groups)


def policy_result(trials: Sequence[TrialEpisode]) -> PolicyResult:
    return PolicyResult(
        checkpoint=trials[0].trial.checkpoint,
        ood=summarise([each for each in trials if each.trial.ood]),
        in_distribution=summarise([each for each in trials if not each.trial.ood]),
    )
