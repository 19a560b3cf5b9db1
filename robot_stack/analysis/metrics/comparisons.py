"""Tests whether policies differ in out-of-distribution (OOD) success, and measures how scorers agree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

from robot_stack.analysis.metrics import statistics
from robot_stack.analysis.metrics.rows import DID_NOTHING, THIRD, Row, Score

AUTOMATIC = "automatic"

Test = Literal["paired", "unpaired", "anytime"]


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
    test: Test
    """The test that is valid for how the trials ended."""
    p: float | None
    """The p-value of that test. None if it needs pairs, and there are none."""
    first_leads: bool
    """In the pairs, or in all trials if there are none."""
    with_voids: "PolicyComparison | None" = None
    """If either policy has void trials: the comparison in which a scene that was voided counts as failed."""

    @property
    def may_stop(self) -> bool:
        return self._holds(lambda each: each.p_anytime)

    @property
    def is_significant(self) -> bool:
        return self._holds(lambda each: each.p)

    def _holds(self, p_of: Callable[["PolicyComparison"], float | None]) -> bool:
        """A lead must be there with and without the voids, or a policy could gain by crashing."""
        views = [self, self.with_voids or self]
        leaders = {each.first_leads for each in views}
        return len(leaders) == 1 and all(
            (p := p_of(each)) is not None and p <= statistics.LEVEL for each in views
        )


@dataclass(frozen=True)
class Agreement:
    first: str
    second: str
    n: int
    share: float
    kappa: float | None


def compare(policies: Mapping[str, Sequence[Row]], *, is_recorded: bool = True) -> list[PolicyComparison]:
    """Compares every two policies that have OOD trials.

    Rows that are not recorded are a table's: they may have been sorted, and their number is taken as planned.
    """
    counted = {name: [row for row in rows if not row.void] for name, rows in policies.items()}
    names = [name for name, rows in counted.items() if any(row.is_compared for row in rows)]
    whole = {name for name in names if not is_recorded or _ran_as_planned(counted[name])}
    as_scored, with_voids = (
        _compare_all(
            {name: [row for row in trials[name] if row.is_compared] for name in names}, whole, is_recorded
        )
        for trials in (counted, {name: _voids_as_failures(policies[name]) for name in names})
    )
    voided = {name for name in names if any(row.void and row.is_compared for row in policies[name])}
    return [
        replace(each, with_voids=other) if voided & {each.first, each.second} else each
        for each, other in zip(as_scored, with_voids, strict=True)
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


def _ran_as_planned(rows: Sequence[Row]) -> bool:
    """Whether a policy's suite was neither cut short nor resized, which its results might have caused."""
    return {row.planned for row in rows} == {len(rows)}


def _voids_as_failures(rows: Sequence[Row]) -> list[Row]:
    """One row for each scene, in running order, which is a failure if any attempt at it was void."""
    voided = {row.scene for row in rows if row.void} - {None}
    scenes = {row.scene or row.id: row for row in rows}
    return [replace(row, success=False) if row.scene in voided else row for row in scenes.values()]


def _compare_all(ood: Mapping[str, Sequence[Row]], whole: set[str], in_order: bool) -> list[PolicyComparison]:
    raw = [
        _compare(ood[one], ood[other], {one, other} <= whole, in_order) for one, other in combinations(ood, 2)
    ]
    paired, unpaired, chosen = (
        statistics.holm([1.0 if p is None else p for p in values])
        for values in (
            [each.p_paired for each in raw],
            [each.p_unpaired for each in raw],
            [each.p for each in raw],
        )
    )
    return [
        replace(
            each,
            p_paired=p_paired if each.pairs else None,
            p_unpaired=p_unpaired,
            p_anytime=None if each.p_anytime is None else min(1.0, each.p_anytime * len(raw)),
            p=None if each.p is None else p,
        )
        for each, p_paired, p_unpaired, p in zip(raw, paired, unpaired, chosen, strict=True)
    ]


def _compare(ones: Sequence[Row], others: Sequence[Row], is_whole: bool, in_order: bool) -> PolicyComparison:
    theirs = {row.scene: row.success for row in others if row.scene is not None}
    pairs = [(row.success, theirs.pop(row.scene)) for row in ones if row.scene in theirs]
    only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
    paired = statistics.mcnemar_p(only_first, only_second) if pairs else None
    first, second = (sum(row.success for row in rows) for rows in (ones, others))
    unpaired = statistics.fisher_p(first, len(ones), second, len(others))
    anytime = statistics.anytime_p(pairs, in_order=in_order) if pairs else None
    test: Test = "anytime" if not is_whole else "paired" if pairs else "unpaired"
    p = {"anytime": anytime, "paired": paired, "unpaired": unpaired}[test]
    leads = only_first > only_second if pairs else first / len(ones) > second / len(others)
    names, counts = (ones[0].policy, others[0].policy), (len(pairs), only_first, only_second)
    return PolicyComparison(*names, *counts, paired, unpaired, anytime, paired, unpaired, test, p, leads)
