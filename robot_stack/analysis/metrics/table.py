"""Reads a lab's own table of trials."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from robot_stack.analysis.metrics.rating import parse_score
from robot_stack.analysis.metrics.rows import THIRD, Row, Score, Voided
from robot_stack.core.errors import InputError
from robot_stack.datasets.tables import Table, read_table
from robot_stack.datasets.tables.spelling import name_key

MAX_POLICIES = 50

_COLUMNS = ("policy", "success", "shortcut", "ood", "scene", "void", "voided", "checkpoint", "instruction")
_REWORDED = "held_out_instruction"


def read_trials(path: Path) -> tuple[list[Row], list[Voided], list[str]]:
    """The trials that count, those that are void, and notes on how the file was read."""
    whole = read_table(path, ["policy", "success", "shortcut"])
    policies, reasons = whole.labels("policy"), _void_reasons(whole)
    if (count := len(set(policies))) > MAX_POLICIES:
        raise InputError(f"{path} names {count:,} policies, and the limit is {MAX_POLICIES}; check them.")
    voided = [Voided(f"line {whole.line(row)}", policies[row], why) for row, why in enumerate(reasons) if why]
    counted = [row for row, why in enumerate(reasons) if not why]
    table = whole.only(counted)
    checkpoints, instructions = (
        table.texts(name) if table.has(name) else [""] * len(table) for name in ("checkpoint", "instruction")
    )
    successes, scores = table.flags("success"), _scores(table)
    oods = table.flags("ood") if table.has("ood") else [True] * len(table)
    reworded = table.flags(_REWORDED) if table.has(_REWORDED) else [False] * len(table)
    scenes = table.labels("scene", allow_empty=True) if table.has("scene") else [""] * len(table)
    rows = [
        Row(
            id=f"line {table.line(row)}",
            policy=policies[origin],
            success=successes[row],
            ood=oods[row],
            shortcut=scores[row],
            scene=scenes[row] or None,
            checkpoint=checkpoints[row],
            instruction=instructions[row],
            held_out_instruction=reworded[row],
        )
        for row, origin in enumerate(counted)
    ]
    _check_pairs(table, rows)
    return rows, voided, [*whole.notes, *_cautions(whole, rows)]


def _cautions(table: Table, rows: list[Row]) -> Iterator[str]:
    unused = [name for name in table.columns if name_key(name) not in (*_COLUMNS, _REWORDED)]
    if unused and not table.has("ood"):
        yield f"Every trial counts as OOD, as no column is named ood. Not used: {', '.join(unused):.200}."
    for policy in sorted(set(table.labels("policy")) - {row.policy for row in rows}):
        yield f"Every trial of {policy} is void."
    scenes = Counter(row.scene for row in rows if row.scene is not None)
    if len({row.policy for row in rows}) > 1 and (alone := sum(count == 1 for count in scenes.values())):
        yield f"{alone} scenes have only one policy's trial, and are in no pair."


def _void_reasons(table: Table) -> list[str]:
    name = next(filter(table.has, ("void", "voided")), None)
    if name is None:
        return [""] * len(table)
    filled = [row for row, text in enumerate(table.texts(name)) if text]
    void = {row for row, flag in zip(filled, table.only(filled).flags(name), strict=True) if flag}
    return ["the table says so" * (row in void) for row in range(len(table))]


def _scores(table: Table) -> list[Score | None]:
    """Any number from 0 to 1 is allowed, because a score may be the mean of several raters."""
    scores = [THIRD if name_key(text) == THIRD else parse_score(text) for text in table.texts("shortcut")]
    numeric = [row for row, score in enumerate(scores) if not isinstance(score, str)]
    for row, number in zip(numeric, table.only(numeric).numbers("shortcut"), strict=True):
        if number is not None and not 0 <= number <= 1:
            raise InputError(
                f"{table.where(row)}: the shortcut score {number:g} is out of range; give one from 0 to 1."
            )
        scores[row] = number
    return scores


def _check_pairs(table: Table, rows: list[Row]) -> None:
    seen = set()
    checkpoints: dict[str, str] = {}
    for number, row in enumerate(rows):
        policy = f"{row.policy!r:.40}"
        if row.checkpoint and checkpoints.setdefault(row.policy, row.checkpoint) != row.checkpoint:
            raise InputError(f"{table.where(number)}: {policy} has a second checkpoint; rename one.")
        if row.scene is not None and (row.policy, row.scene) in seen:
            raise InputError(
                f"{table.where(number)}: {policy} has a second trial in the scene {row.scene!r:.40}, so the "
                "pairs are unclear; give each set-up its own name, or rename that column."
            )
        seen.add((row.policy, row.scene))
