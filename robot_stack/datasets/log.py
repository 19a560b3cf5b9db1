"""The study's log of decisions: JSON Lines, only ever appended to."""

import json
import os
import uuid
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, model_validator

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record

FORMAT_VERSION = 1

_TORN = b"\x18"
"""ASCII "cancel". It is appended to a line that a crash left unfinished, to tell that from corruption."""


class _Line(Record):
    format_version: int = FORMAT_VERSION
    event: str
    at: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))


class Addition(Record):
    factors: dict[str, str]
    count: int = Field(ge=1)
    surplus: int = Field(default=0, ge=0)
    """The demos that the cell had beyond its plan, which must not count towards the bridge."""


class BridgeAccepted(_Line):
    event: Literal["bridge"] = "bridge"
    add: tuple[Addition, ...]


class Tagging(Record):
    """An episode's new tags, instruction and camera, which override those in its file."""

    tags: dict[str, str]
    instruction: str
    camera: str


class Change(_Line):
    """A change to some episodes, which `Undone` can undo."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    episodes: tuple[str, ...]
    taggings: dict[str, Tagging] = Field(default_factory=dict)

    @property
    def noun(self) -> str:
        """The kind of change as a noun, such as `import` or `rejection`."""
        return str(getattr(self, "how", self.event)).replace("reject", "rejection")


class Retagged(Change):
    event: Literal["retag"] = "retag"


class Rejected(Change):
    event: Literal["reject"] = "reject"
    reason: str = ""


class Restored(Change):
    event: Literal["restore"] = "restore"
    from_set_aside: tuple[str, ...] = ()


class Added(Change):
    """Episodes were added. It is logged before their files are written, so an undo covers all of them."""

    event: Literal["add"] = "add"
    how: Literal["import", "merge", "augmentation"]
    source: str


class Marked(Change):
    """The positions of the objects that a person marked in an image of one trial."""

    event: Literal["mark"] = "mark"
    episodes: tuple[str]
    camera: str
    pixels: dict[str, tuple[float, float]]
    places_m: dict[str, tuple[float, float]]
    height_m: float
    """The height of the marked points, in the arm's base frame."""


class Scored(Change):
    event: Literal["score"] = "score"
    rater: str
    scores: tuple[Annotated[float, Field(ge=0, le=1)] | None, ...]
    """One score for each of `episodes`. None means that the policy did nothing."""

    @model_validator(mode="after")
    def _one_each(self) -> "Scored":
        if len(self.scores) != len(self.episodes):
            raise ValueError("it needs one score for each episode; fix or delete that line.")
        return self


class Doubted(_Line):
    """The arm's angles may be false in these episodes. It is a finding, and cannot be undone."""

    event: Literal["doubt"] = "doubt"
    episodes: tuple[str, ...]
    cause: str | None
    """None lifts the doubt."""


class Undone(_Line):
    event: Literal["undo"] = "undo"
    of: str


Event = BridgeAccepted | Retagged | Rejected | Restored | Added | Marked | Scored | Doubted | Undone

_KINDS: dict[str, type[Event]] = {kind.model_fields["event"].default: kind for kind in get_args(Event)}


def append(path: Path, entry: Event) -> None:
    busy = f"Another process keeps {path} locked; stop it and try again."
    with files.locked(path, busy=busy, timeout_s=10), path.open("a+b") as file:
        file.seek(0)
        unfinished = file.read().rpartition(b"\n")[2]
        if unfinished:
            file.write(b"\n" if _is_json(unfinished) else _TORN + b"\n")
        file.write(entry.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
    files.sync(path.parent)


def read(path: Path) -> list[Event]:
    """The entries, oldest first. A line that a crash left unfinished is skipped."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    entries = []
    for number, line in enumerate(lines, start=1):
        origin = f"{path}, line {number}"
        if _is_json(line):
            event = parse_record(_Line, line, origin, version=FORMAT_VERSION).event
            if event not in _KINDS:
                raise InputError(f"{origin} has the unknown event {event!r:.40}; upgrade robot-stack.")
            entries.append(parse_record(_KINDS[event], line, origin))
        elif line.strip() and number < len(lines) and not line.rstrip().endswith(_TORN):
            raise InputError(f"{origin} is damaged; restore the file, or delete that line.")
    return entries


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
