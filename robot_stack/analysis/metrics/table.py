"""Reads a lab's own table of trials."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from robot_stack.analysis.metrics.rating import parse_score
from robot_stack.analysis.metrics.rows import THIRD, Row, Score, Voided
from robot_stack.analysis.metrics.table_columns import count_like_heading, outcome_heading, read_columns
from robot_stack.analysis.metrics.table_outcomes import counts_trials, tallies_of, with_percent_signs
from robot_stack.analysis.metrics.table_summaries import check_single_trials, without_summaries
from robot_stack.core.errors import InputError
from robot_stack.datasets.tables import Table
from robot_stack.datasets.tables.spelling import name_key
from robot_stack.datasets.tables.values import is_no_value

MAX_POLICIES = 50

_OOD_WORDS = {
    **dict.fromkeys(("ood", "out_of_distribution", "unseen", "held_out"), "yes"),
    **dict.fromkeys(("id", "ind", "iid", "in_distribution", "seen"), "no"),
}


def read_trials(path: Path, given: Mapping[str, str]) -> tuple[list[Row], list[Voided], list[str]]:
    """The trials that count, those that are void, and notes on how the file was read.

    `given` has the headings that the user named, by their column.
    """
    whole, headings = read_columns(path, given)
    policies, reasons = whole.labels(headings["policy"]), _void_reasons(whole, headings)
    if (count := len(set(policies))) > MAX_POLICIES:
        raise InputError(f"{path} names {count:,} policies, and the limit is {MAX_POLICIES}; check them.")
    voided = _voids(whole, headings, policies, reasons)
    table = whole.only([row for row, why in enumerate(reasons) if not why])
    policy_at = {whole.line(row): policy for row, policy in enumerate(policies)}
    if "success_rate" in headings:
        table = with_percent_signs(table, headings["success_rate"])
    if counts_trials(table, headings):
        headings.pop("scene", None)  # Counts cannot be paired.
        table, notes = without_summaries(table, headings)
    else:
        notes = check_single_trials(table, headings)
    rows = _rows(table, headings, [policy_at[table.line(row)] for row in range(len(table))])
    return (
        rows,
        voided,
        [*whole.notes, *notes, *_guesses(headings, given), *_cautions(whole, headings, rows, voided)],
    )


def _voids(
    whole: Table, headings: Mapping[str, str], policies: list[str], reasons: list[str]
) -> list[Voided]:
    """Each void line is one trial. Its other cells may be empty, and it then counts as an OOD trial."""
    chosen = [row for row, why in enumerate(reasons) if why]
    table = whole.only(chosen)
    for column, default in (("ood", "yes"), ("held_out_instruction", "no")):
        if heading := headings.get(column):
            table = table.with_column(
                heading, [text or default for text in _blanked(table, heading).texts(heading)]
            )
    known = {column: heading for column, heading in headings.items() if column != "shortcut"}
    rows = _rows(table, known, [policies[row] for row in chosen], void=True)
    return [Voided(each.id, each.policy, reasons[row], each) for row, each in zip(chosen, rows, strict=True)]


def _rows(table: Table, headings: Mapping[str, str], policies: list[str], *, void: bool = False) -> list[Row]:
    def texts(column: str) -> list[str]:
        return table.texts(headings[column]) if column in headings else [""] * len(table)

    def flags(column: str, default: bool, words: Mapping[str, str]) -> list[bool]:
        if column not in headings:
            return [default] * len(table)
        cells = [words.get(name_key(text.replace("-", " ")), text) for text in texts(column)]
        return table.with_column(headings[column], cells).flags(headings[column])

    tallies = [(0, 1)] * len(table) if void else tallies_of(table, headings)
    checkpoints, instructions = texts("checkpoint"), texts("instruction")
    oods, reworded = flags("ood", True, _OOD_WORDS), flags("held_out_instruction", False, {})
    scores: list[Score | None] = [None] * len(table)
    scenes = [""] * len(table)
    if heading := headings.get("shortcut"):
        scores = _scores(_blanked(table, heading), heading)
    if heading := headings.get("scene"):
        scenes = _blanked(table, heading).labels(heading, allow_empty=True)
    if not void:
        _check_pairs(table, policies, checkpoints, scenes)
    return [
        Row(
            id=f"line {table.line(row)}" + f", trial {trial + 1}" * (trials > 1),
            policy=policies[row],
            success=trial < successes,
            ood=oods[row],
            shortcut=scores[row],
            scene=scenes[row] or None,
            checkpoint=checkpoints[row],
            instruction=instructions[row],
            held_out_instruction=reworded[row],
            void=void,
        )
        for row, (successes, trials) in enumerate(tallies)
        for trial in range(trials)
    ]


def _blanked(table: Table, heading: str) -> Table:
    """A copy in which this column's `n/a` cells are empty."""
    return table.with_column(heading, ["" if is_no_value(text) else text for text in table.texts(heading)])


def _guesses(headings: Mapping[str, str], given: Mapping[str, str]) -> Iterator[str]:
    guessed = (
        f"{heading!r} as {name}"
        for name, heading in headings.items()
        if heading not in (name, given.get(name), "voided")
    )
    if text := ", ".join(guessed):
        yield f"Read {text}. Give --column to choose other columns."


def _cautions(
    table: Table, headings: Mapping[str, str], rows: list[Row], voided: list[Voided]
) -> Iterator[str]:
    used = set(map(name_key, headings.values()))
    unused = [name for name in table.columns if name_key(name) not in used]
    if unused and "ood" not in headings:
        yield f"Every trial counts as OOD, as no column is named ood. Not used: {', '.join(unused):.200}."
    if not counts_trials(table, headings) and (counts := count_like_heading(table)):
        yield (
            f"Each row counts as one trial, and {counts!r} is not used. If the rows count successes, give "
            f"--column successes={headings['success']}. If each stands for several trials with its outcome, "
            "give --column count=HEADING."
        )
    for policy in sorted({each.policy for each in voided} - {row.policy for row in rows}):
        yield f"Every trial of {policy} is void."
    scenes = Counter(row.scene for row in rows if row.scene is not None)
    if len({row.policy for row in rows}) > 1 and (alone := sum(count == 1 for count in scenes.values())):
        yield f"{alone} scenes have only one policy's trial, and are in no pair."


def _void_reasons(table: Table, headings: Mapping[str, str]) -> list[str]:
    outcomes = table.texts(outcome_heading(headings))
    reasons = [f"its outcome is {text}" * is_no_value(text) for text in outcomes]
    if heading := headings.get("void"):
        filled = [row for row, text in enumerate(_blanked(table, heading).texts(heading)) if text]
        for row, is_void in zip(filled, table.only(filled).flags(heading), strict=True):
            reasons[row] = "the table says so" if is_void else reasons[row]
    return reasons


def _scores(table: Table, heading: str) -> list[Score | None]:
    """Any number from 0 to 1 is allowed, because a score may be the mean of several raters or trials."""
    scores = [THIRD if name_key(text) == THIRD else parse_score(text) for text in table.texts(heading)]
    numeric = [row for row, score in enumerate(scores) if not isinstance(score, str)]
    for row, number in zip(numeric, table.only(numeric).numbers(heading), strict=True):
        if number is not None and not 0 <= number <= 1:
            raise InputError(
                f"{table.where(row)}: the shortcut score {number:g} is out of range; give one from 0 to 1."
            )
        scores[row] = number
    return scores


def _check_pairs(table: Table, policies: list[str], checkpoints: list[str], scenes: list[str]) -> None:
    seen = set()
    first: dict[str, str] = {}
    for row, (name, checkpoint, scene) in enumerate(zip(policies, checkpoints, scenes, strict=True)):
        policy = f"{name!r:.40}"
        if checkpoint and first.setdefault(name, checkpoint) != checkpoint:
            raise InputError(f"{table.where(row)}: {policy} has a second checkpoint; rename one.")
        if scene and (name, scene) in seen:
            raise InputError(
                f"{table.where(row)}: {policy} has a second trial in the scene {scene!r:.40}, so the "
                "pairs are unclear; give each set-up its own name, or rename that column."
            )
        seen.add((name, scene))
