"""Builds the bridge planner's input from a study or a table, and from the user's flags."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence

from robot_stack.analysis.audit.bridge_proposal import BridgeProblem, BridgeProposal, propose
from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.datasets.tables.spelling import Spelling, name_key
from robot_stack.design.bridge.set_up import SetUp
from robot_stack.design.cell import Cell
from robot_stack.design.columns import TagColumns
from robot_stack.design.names import MAX_NAME_LENGTH
from robot_stack.design.plan import Slot

_Values = Mapping[str, Sequence[str]]

_LIKELY_TYPO = 0.8
_POSSIBLE_TYPO = 0.75
"""Enough for a caution. One wrong letter in four reaches it."""


def of_table(demos: TagColumns, hold_out: Sequence[Cell], new_values: Sequence[Cell]) -> BridgeProblem:
    present = {name: column.values for name, column in demos.columns.items()}
    offered = _new_values(new_values, present, present)
    excluded, typos = _patterns(hold_out, present, offered), _likely_typos(offered, present)
    return BridgeProblem(demos, offered, excluded, new_values=_items(offered), cautions=typos)


def of_study(study: Study, hold_out: Sequence[Cell] = (), new_values: Sequence[Cell] = ()) -> BridgeProblem:
    """The problem once the study's plan is recorded. `new_values` replace its listed but unused values."""
    design, known = study.design, study.store.known_values()
    plan = study.plan()
    counts = {cell: count for cell, count in plan.when_complete.items() if cell not in design.held_out_cells}
    if not counts:
        raise InputError(f"{study.root} has no demos and no plan; import some first.")
    if not design.names("task"):
        raise InputError(f"{study.root / SPEC_FILE} has no task factor; give one `kind: task`.")
    base = {name: [cell[name] for cell in design.base_cells or counts] for name in design.factors}
    offered = _new_values(new_values, known, base)
    for factor, values in offered.items():
        _check_typos(factor, values, known[factor] if design.factors[factor].values else ())
    demos = TagColumns.counted(counts, design.names("task"), design.names("nuisance"))
    demos = TagColumns({name: demos.columns[name] for name in design.factors}, demos.tasks, demos.nuisances)
    excluded = [*design.held_out, *design.impossible, *_patterns(hold_out, known, offered)]
    earlier_bridges = {
        cell: counts[cell] for cell in study.log.bridges() if cell in counts and cell not in design.base_cells
    }
    return BridgeProblem(
        demos,
        offered or known,
        excluded,
        earlier_bridges,
        design.held_out_cells,
        SetUp({name: factor.change_s for name, factor in design.factors.items()}, plan.last),
        has_task=lambda cell: study.spec.find_task(cell) is not None,
        new_values=_items(offered),
        cautions=_likely_typos(offered, known),
    )


def accept(study: Study, proposal: BridgeProposal) -> None:
    check_layouts(study, proposal)
    if proposal.size:
        study.accept_bridge(proposal.add)


def check_layouts(study: Study, proposal: BridgeProposal) -> None:
    for cell in proposal.add:
        study.spec.demo_scene(Slot(cell, 0))


def bridge_automatically(study: Study, cameras: Collection[str]) -> str | None:
    """Adds the bridge that the study's `auto_bridge` asks for, if any. Returns a message for the user."""
    spec = study.spec
    if spec.auto_bridge is None or not spec.names("nuisance"):
        return None
    factor = spec.camera_factor or ""
    absent = [
        Cell({factor: name}) for name in study.store.known_values().get(factor, ()) if name not in cameras
    ]
    target, left = spec.auto_bridge.target_nmi, max(0, spec.auto_bridge.budget - study.log.bridges().total())
    proposal = propose(of_study(study, absent), left, target)
    if left and (groups := proposal.after.components) > 1:
        return (
            f"auto_bridge planned nothing, as the demos would still fall into {groups} groups; "
            "list a further value in study.yaml, or raise its budget."
        )
    accept(study, proposal)
    before, after = proposal.before.nmi, proposal.after.nmi
    short = f" auto_bridge cannot reach {target:g} within its budget." * (not proposal.reaches(target))
    if not proposal.size:
        return f"The plan's worst NMI is {after:.3f}.{short}" if short else None
    cautions = "".join(f" {caution}" for caution in proposal.cautions())
    return f"Planned {proposal.size} bridge demos, for NMI {after:.3f} from {before:.3f}.{short}{cautions}"


def _new_values(new_values: Sequence[Cell], known: _Values, in_use: _Values) -> dict[str, list[str]]:
    offered: dict[str, list[str]] = {}
    for name, word in (item for values in new_values for item in values.items()):
        factor = _spelt("--new-value", "factor", name, known)
        value = Spelling([*known[factor], *offered.get(factor, ())])(word)
        if len(value) > MAX_NAME_LENGTH:
            raise InputError(f"--new-value: a value has at most {MAX_NAME_LENGTH} characters; shorten it.")
        if value in in_use[factor]:
            raise InputError(f"--new-value: {factor}={value} is in a base cell already; name a new one.")
        offered.setdefault(factor, []).append(value)
    return offered


def _check_typos(factor: str, values: Sequence[str], listed: Sequence[str]) -> None:
    for value in (value for value in values if value not in listed):
        for near in difflib.get_close_matches(value, listed, 1, _LIKELY_TYPO):
            if re.sub(r"\d", "", near) != re.sub(r"\d", "", value):
                raise InputError(
                    f"--new-value: {factor}={value} is very like {near!r}; if it is really another, "
                    f"list it in {SPEC_FILE}."
                )


def _items(offered: _Values) -> list[tuple[str, str]]:
    return list(dict.fromkeys((factor, value) for factor, values in offered.items() for value in values))


def _likely_typos(offered: _Values, known: _Values) -> list[str]:
    return [
        f"--new-value {factor}={value} looks like a typo of {near!r}, and is taken for another value."
        for factor, value in _items(offered)
        if value not in known[factor]
        and (near := next((each for each in known[factor] if _is_typo_of(value, each)), None))
    ]


def _is_typo_of(value: str, known: str) -> bool:
    """Compares only the words that differ, so that `lift the mug` is no typo of `lift the cup`."""
    ours, theirs = (re.findall(r"[^\W\d_]+", name_key(each)) for each in (value, known))
    one, other = ("".join(word for word in a if word not in b) for a, b in ((ours, theirs), (theirs, ours)))
    is_close = difflib.SequenceMatcher(None, one, other).ratio() >= _POSSIBLE_TYPO
    return bool(one and other) and (is_close or sorted(one) == sorted(other))


def _patterns(hold_out: Sequence[Cell], known: _Values, offered: _Values) -> list[dict[str, str]]:
    """Checks the `--hold-out` patterns, because a misspelt one would match and protect nothing."""

    def spelt(name: str, word: str) -> tuple[str, str]:
        factor = _spelt("--hold-out", "factor", name, known)
        values = [*known[factor], *offered.get(factor, ())]
        return factor, _spelt("--hold-out", f"{factor} value", word, values)

    return [dict(spelt(*item) for item in pattern.items()) for pattern in hold_out]


def _spelt(flag: str, kind: str, word: str, valid: Collection[str]) -> str:
    """The valid name that `word` is a spelling of."""
    if (name := Spelling(valid)(word)) not in valid:
        raise InputError(f"{flag}: {unknown(kind, word, valid)}")
    return name
