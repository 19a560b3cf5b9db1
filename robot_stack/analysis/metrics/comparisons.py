"""Tests whether policies differ in out-of-distribution (OOD) success, and measures how scorers agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from robot_stack.analysis.metrics import statistics
from robot_stack.analysis.metrics.rows import DID_NOTHING, THIRD, Row, Score

AUTOMATIC = "automatic"


@dataclass(frozen=True)
class PolicyComparison:
    """Two policies' OOD success. All p-values but the `_raw` ones allow for multiple comparisons."""

    first: str
    second: str
    pairs: int
    """The number of scenes that both policies have run, and that are OOD for both."""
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
    """Compares every two policies that have OOD trials. `in_order` says the rows are in running order."""
    ood = {
        name: chosen
        for name, rows in policies.items()
        if (chosen := [row for row in rows if row.is_compared])
    }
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
    """The agreement of every two scorers, human or automatic, on the trials that both have scored."""
    scores: dict[str, dict[str, Score]] = {}
    scores[AUTOMATIC] = {  # Raters have one answer for all trials that attempt neither target nor decoy.
        row.id: DID_NOTHING if row.shortcut == THIRD else row.shortcut
        for row in rows
        if row.shortcut is not None
    }
    for row in rows:
        for rater, score in row.ratings.items():
            scores.setdefault(rater, {})[row.id] = score
    found = []
    for first, second in combinations([AUTOMATIC, *sorted(scores.keys() - {AUTOMATIC})], 2):
        ones, others = scores[first], scores[second]
        if pairs := [(score, others[trial]) for trial, score in ones.items() if trial in others]:
            found.append(Agreement(first, second, len(pairs), *statistics.agreement(pairs)))
    return found


def _compare(ones: Sequence[Row], others: Sequence[Row], in_order: bool) -> PolicyComparison:
    theirs = {row.scene: row.success for row in others if row.scene is not None}
    pairs = [(row.success, theirs.pop(row.scene)) for row in ones if row.scene in theirs]
    only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
    paired = statistics.mcnemar_p(only_first, only_second) if pairs else None
    first, second = (sum(row.success for row in rows) for rows in (ones, others))
    unpaired = statistics.fisher_p(first, len(ones), second, len(others))
    anytime = statistics.anytime_p(pairs, in_order=in_order) if pairs else None
    names, counts = (ones[0].policy, others[0].policy), (len(pairs), only_first, only_second)
    return PolicyComparison(*names, *counts, paired, unpaired, anytime, paired, unpaired)
