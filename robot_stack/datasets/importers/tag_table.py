"""Pairs the rows of the user's table of tags with the source's episodes."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from robot_stack.core.errors import InputError, and_more
from robot_stack.datasets.importers import sources
from robot_stack.datasets.importers.source_episode import Finding, Place, Refusal, SourceEpisode
from robot_stack.datasets.tables import Table, read_table
from robot_stack.datasets.tables.spelling import name_key

EPISODE, INSTRUCTION = "episode", "instruction"

_NUMBER = re.compile(r"(\d{1,18})(?:[.,]0+)?")
_HINT = "--preview FILE.png lists the episodes' numbers and names."


def read(
    path: Path, findings: Sequence[Finding], factors: Collection[str], notes: list[str]
) -> dict[Place, dict[str, str]]:
    """Each episode's filled cells. With no `factors`, as for a new study, every column counts."""
    table = read_table(path, needs=[EPISODE])
    wanted = {INSTRUCTION, *map(name_key, factors)}
    names = [name for name in map(name_key, table.columns) if name != EPISODE]
    if unused := [name for name in names if factors and name not in wanted]:
        notes.append(f"{path}: passed over {', '.join(unused)}, as the study has no such factor.")
    columns = {name: table.labels(name, allow_empty=True) for name in names if name not in unused}
    rows = _rows(table, findings)
    missing = [
        each.place.name for each in findings if isinstance(each, SourceEpisode) and each.place not in rows
    ]
    if missing:
        more = and_more(len(missing) - 1)
        raise InputError(f"{path} has no row for {missing[0]}{more}; give every episode one. {_HINT}")
    notes += table.notes
    return {
        place: {name: cells[row] for name, cells in columns.items() if cells[row]}
        for place, row in rows.items()
    }


def _rows(table: Table, findings: Sequence[Finding]) -> dict[Place, int]:
    key_of = partial(_key, suffixes={*sources.suffixes(), ".parquet"})
    places: defaultdict[str, list[Place]] = defaultdict(list)
    for place in (each.place for each in findings):
        for key in {key_of(place.name), str(place.number)}:
            places[key].append(place)
    unread = tuple(f"{key_of(each.place.name)}/" for each in findings if isinstance(each, Refusal))
    rows: dict[Place, int] = {}
    for row, text in enumerate(table.texts(EPISODE)):
        matches = places.get(key_of(text), [])
        if not matches and key_of(text).startswith(unread):  # Its file is reported as bad anyway.
            continue
        if not matches:
            raise InputError(
                f"{table.where(row)}: no episode is {text!r:.80}; fix or remove that row. {_HINT}"
            )
        if len(matches) > 1:
            raise InputError(
                f"{table.where(row)}: {text!r} fits both {matches[0].name} and {matches[1].name}; "
                "write the episodes' names in that column."
            )
        first = rows.setdefault(matches[0], row)
        if first != row:
            raise InputError(
                f"{table.where(row)}: {matches[0].name} is also on line {table.line(first)}; keep one."
            )
    return rows


def _key(text: str, suffixes: Collection[str]) -> str:
    """The same for `Task\\episode_007.hdf5` and `task/episode_7`, or for `7.0` and `7`."""
    if number := _NUMBER.fullmatch(text):
        return str(int(number[1]))
    name = re.sub(rf"({'|'.join(map(re.escape, suffixes))})(?=/|$)", "", name_key(text).replace("\\", "/"))
    return re.sub(r"(?<!\d)0+(?=\d)", "", name)
