"""Puts an audit's figures into sentences, worst first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from robot_stack.analysis.audit import unplanned_factors
from robot_stack.analysis.audit.factors import Association
from robot_stack.design import significance
from robot_stack.design.bridge.space import STRONG_LINK

Severity = Literal["shortcut", "leaning", "unsure"]

_MOST_EXAMPLES = 2
_NOTABLE = 0.01
"""A gain in accuracy below this is not worth a sentence of its own."""
_UNSURE_NMI = 0.3
_SHORTCUT_NMI = 0.7
"""From this NMI on it is a shortcut even with a strong link: five demos do not bridge thousands."""

_SUBJECTS = {
    unplanned_factors.ORDER: "the {} quarter of the collection",
    "camera": "the {} camera",
    "viewpoint": "the {} camera",
    unplanned_factors.SESSION: "session {}",
    unplanned_factors.START: "start pose {}",
    unplanned_factors.OBJECTS: "a table with {}",
}
_REMEDIES = {
    unplanned_factors.SESSION: "If the lighting differed, record a few demos of every cell in one session.",
    unplanned_factors.OBJECTS: "No bridge fixes this; put the other objects on the table too.",
}


@dataclass(frozen=True)
class Finding:
    severity: Severity
    association: Association
    text: str


def findings(found: Sequence[Association], camera_factor: str | None) -> list[Finding]:
    worded = [
        Finding(severity, each, _describe(each, camera_factor))
        for each in found
        if (severity := _severity(each)) and _adds_something(each, found)
    ]

    def rank(finding: Finding) -> tuple[int, float, bool]:
        each = finding.association
        return get_args(Severity).index(finding.severity), -round(each.nmi, 9), each.check.kind != "pair"

    return sorted(worded, key=rank)


def _severity(found: Association) -> Severity | None:
    is_thin = found.weakest_link is not None and found.weakest_link < STRONG_LINK
    if found.alarm:
        return "shortcut" if is_thin or found.nmi >= _SHORTCUT_NMI else "leaning"
    is_suspect = found.components > 1 or found.nmi >= _UNSURE_NMI
    return "unsure" if is_suspect and found.check.kind == "pair" else None


def _adds_something(found: Association, others: Sequence[Association]) -> bool:
    """False for a joint finding that says no more than the findings for single nuisances do."""
    of_task = [each for each in others if each.check.task == found.check.task]
    singles = [each for each in of_task if each.check.kind == "pair" and each.alarm]
    return found.check.kind != "joint" or all(
        found.accuracy > each.accuracy + _NOTABLE or found.components > each.components for each in singles
    )


def _describe(found: Association, camera_factor: str | None) -> str:
    task, nuisance, key = found.check.task, found.check.nuisance, found.check.nuisance_key
    if not found.alarm:
        codes = found.check.codes
        tested = f"a sample of {significance.MOST_ROWS:,}" if significance.is_sampled(*codes) else found.demos
        groups = f", {found.components} separate groups" * (found.components > 1)
        return (
            f"The {nuisance} goes with the {task} (NMI {found.nmi:.2f}{groups}), but in {tested} demos "
            f"with these values chance could do that (p = {found.p_value:.2g})."
        )
    subject = _SUBJECTS.get("camera" if nuisance == camera_factor else key.lower())
    examples = _examples(found, "the combination {}" if found.check.kind == "joint" else subject)
    sentences = [f"{examples[0].upper()}{examples[1:]}."]
    if found.accuracy > found.baseline + _NOTABLE:
        sentences.append(
            f"From the {nuisance} alone, the {task} is guessed in {percent(found.accuracy)} of the demos, "
            f"against {percent(found.baseline)} without knowing it."
        )
    if found.components > 1:
        sentences.append(
            f"The demos fall into {found.components} groups that share no {task} and no {nuisance}."
        )
    elif (link := found.weakest_link) is not None:
        only = "only " * (link < STRONG_LINK)
        sentences.append(
            f"The values are connected, and the weakest link is {only}{link} demo{'s' * (link > 1)}."
        )
    if found.check.kind == "unplanned" and key in _REMEDIES:
        sentences.append(_REMEDIES[key])
    return " ".join(sentences)


def _examples(found: Association, subject: str | None) -> str:
    """Names the pairs of values that add most to the mutual information, the exceptionless ones first."""
    joint, check = found.joint, found.check
    shares = joint.counts / joint.nuisance_counts[joint.nuisances]
    usual = joint.task_counts[joint.tasks] / found.demos
    weights = joint.counts * np.log(shares / usual)
    certain = (shares == 1) & (joint.counts >= STRONG_LINK)
    clauses = []
    for pair in np.lexsort((-weights, ~certain))[: max(1, min(certain.sum(), _MOST_EXAMPLES))]:
        value = _readable(check.nuisance_column.values[joint.nuisances[pair]])
        value = subject.format(value) if subject else f"the {check.nuisance} {value}"
        task = _readable(check.task_column.values[joint.tasks[pair]])
        how_often = f"{percent(shares[pair])} of its demos, against {percent(usual[pair])} of all"
        clauses.append(
            f"{value} always means {task}" if shares[pair] == 1 else f"{value} means {task} in {how_often}"
        )
    return ", and ".join(clauses)


def _readable(value: str) -> str:
    return f"{value.replace('_', ' '):.120}"


def percent(share: float) -> str:
    """Formats a share as a percentage, without rounding up to 100%."""
    return f"{share if share == 1 else min(share, 0.99):.0%}"
