"""Whether two policies differ in their success out of distribution, and whether two scorers agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from robot_stack.analysis.metrics import statistics
from robot_stack.analysis.metrics.rows import Row, Score

AUTOMATIC = "automatic"


@dataclass(frozen=True)
class PolicyComparison:
    """Each `p_` but the raw one is corrected for the number of comparisons."""

    first: str
    second: str
    pairs: int
    """Scenes that are OOD for both, and that both have run."""
    only_first: int
    only_second: int
    p_paired: float | None
    p_unpaired: float
    p_anytime: float | None
    p_paired_raw: float | None
    p_unpaired_raw: float

    @property
    def may_stop(self) -> bool:
        return self.p_anytime is not None and self.p_anytime <= statistics.LEVEL


@dataclass(frozen=True)
class Agreement:
    first: str
    second: str
    n: int
    share: float
    kappa: float | None


def compare(policies: Mapping[str, Sequence[Row]], *, in_order: bool = True) -> list[PolicyComparison]:
    """Every two policies that have OOD trials. Rows that are `in_order` stand as they were run."""
    ood = {name: chosen for name, rows in policies.items() if (chosen := [row for row in rows if row.ood])}
    raw = [_compare(ood[first], ood[second], in_order) for first, second in combinations(ood, 2)]
    paired = statistics.holm([1.0 if each.p_paired is None else each.p_paired for each in raw])
    unpaired = statistics.holm([each.p_unpaired for each in raw])
    return [
        replace(
            each,
            p_paired=p_paired if each.pairs else None,
            p_unpaired=p_unpaired,
            p_anytime=None if each.p_anytime is None else min(1.0, each.p_anytime * len(raw)),
        )
        for each, p_paired, p_unpaired in zip(raw, paired, unpaired, strict=True)
    ]


def agreements(rows: Sequence[Row]) -> list[Agreement]:
    """Of every two scorers, on the trials that both have scored."""
    scores: dict[str, dict[str, Score]] = {
        AUTOMATIC: {row.id: row.shortcut for row in rows if row.shortcut is not None}
    }
    for row in rows:
        for rater, score in row.ratings.items():
            scores.setdefault(rater, {})[row.id] = score
    found = []
    for first, second in combinations([AUTOMATIC, *sorted(scores.keys() - {AUTOMATIC})], 2):
        if pairs := [
            (score, scores[second][trial])
            for trial, score in scores[first].items()
            if trial in scores[second]
        ]:
            found.append(Agreement(first, second, len(pairs), *statistics.agreement(pairs)))
    return found


def _compare(ones: Sequence[Row], others: Sequence[Row], in_order: bool) -> PolicyComparison:
    theirs = {row.scene: row.success for row in others if row.scene is not None}
    pairs = [(row.success, theirs.pop(row.scene)) for row in ones if row.scene in theirs]
    only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
    paired = statistics.mcnemar_p(only_first, only_second) if pairs else None
    unpaired = statistics.fisher_p(
        sum(row.success for row in ones), len(ones), sum(row.success for row in others), len(others)
    )
    anytime = statistics.anytime_p(pairs, in_order=in_order) if pairs else None
    return PolicyComparison(
        ones[0].policy,
        others[0].policy,
        len(pairs),
        only_first,
        only_second,
        paired,
        unpaired,
        anytime,
        paired,
        unpaired,
    )
