"""Pairs the rows of the user's table of tags with the source's episodes."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from robot_stack.core.errors import InputError, and_more
from robot_stack.datasets.importers import discovery
from robot_stack.datasets.importers.source_episode import Location, ReadFailure, ReadResult, SourceEpisode
from robot_stack.datasets.tables import Table, read_table
from robot_stack.datasets.tables.spelling import name_key

EPISODE, INSTRUCTION = "episode", "instruction"

_NUMBER = re.compile(r"(\d{1,18})(?:[.,]0+)?")
_HINT = "--preview FILE.png lists the episodes' numbers and names."


def read(
    path: Path, results: Sequence[ReadResult], factors: Collection[str], notes: list[str]
) -> dict[Location, dict[str, str]]:
    """Each episode's non-empty cells. Only the columns of `factors` are read, or all if there are none."""
    table = read_table(path, needs=[EPISODE])
    wanted = {INSTRUCTION, *map(name_key, factors)}
    names = [name for name in map(name_key, table.columns) if name != EPISODE]
    if unused := [name for name in names if factors and name not in wanted]:
        notes.append(f"{path}: passed over {', '.join(unused)}, as the study has no such factor.")
    columns = {name: table.labels(name, allow_empty=True) for name in names if name not in unused}
    rows = _rows(table, results)
    episodes = [each.location for each in results if isinstance(each, SourceEpisode)]
    if missing := [location.name for location in episodes if location not in rows]:
        more = and_more(len(missing) - 1)
        raise InputError(f"{path} has no row for {missing[0]}{more}; give every episode one. {_HINT}")
    notes += table.notes
    return {
        location: {name: cells[row] for name, cells in columns.items() if cells[row]}
        for location, row in rows.items()
    }


def _rows(table: Table, results: Sequence[ReadResult]) -> dict[Location, int]:
    key_of = partial(_key, suffixes={*discovery.suffixes(), ".parquet"})
    locations: defaultdict[str, list[Location]] = defaultdict(list)
    for location in (each.location for each in results):
        for key in {key_of(location.name), str(location.number)}:
            locations[key].append(location)
    unread = tuple(f"{key_of(each.location.name)}/" for each in results if isinstance(each, ReadFailure))
    rows: dict[Location, int] = {}
    for row, text in enumerate(table.texts(EPISODE)):
        matches = locations.get(key_of(text), [])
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
    """Normalises a name, so that `Task\\episode_007.hdf5` equals `task/episode_7`, and `7.0` equals `7`."""
    if number := _NUMBER.fullmatch(text):
        return str(int(number[1]))
    name = re.sub(rf"({'|'.join(map(re.escape, suffixes))})(?=/|$)", "", name_key(text).replace("\\", "/"))
    return re.sub(r"(?<!\d)0+(?=\d)", "", name)
