"""The study's log of decisions: JSON Lines, only ever appended to."""

import json
import os
import re
import uuid
import zlib
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, model_validator

from robot_stack.core import files
from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record

FORMAT_VERSION = 1

_TORN = b"\x18"
"""ASCII "cancel". It is appended to a line that a crash left unfinished, to tell that from corruption."""
_CHECKSUM = re.compile(rb',\s*"crc32":\s*(\d{1,20})\s*}')
"""The last key of a line. It has the CRC-32 of the bytes before it."""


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

    @property
    def id(self) -> str:
        """Its time, by which `Undone` withdraws it. No bridge has a stored id."""
        return self.at.isoformat()

    @property
    def size(self) -> int:
        return sum(addition.count for addition in self.add)


class Tagging(Record):
    """An episode's new tags, instruction and camera, which override those in its file."""

    tags: dict[str, str]
    instruction: str
    camera: str


class Span(Record):
    """The part of an episode that counts, on the clock of its stamps."""

    start_ns: int
    end_ns: int

    @property
    def length_s(self) -> float:
        return (self.end_ns - self.start_ns) / NS_PER_S


class Change(_Line):
    """A change to some episodes, which `Undone` can undo."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    episodes: tuple[str, ...]
    taggings: dict[str, Tagging] = Field(default_factory=dict)

    @property
    def noun(self) -> str:
        """The kind of change as a noun, such as `import` or `rejection`."""
        return str(getattr(self, "how", self.event)).replace("reject", "rejection")

    @property
    def is_edit(self) -> bool:
        """Whether later changes may build on it. None builds on a score or on marks."""
        return not isinstance(self, Scored | Marked)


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
    spans: dict[str, Span] = Field(default_factory=dict)
    """The trims that merged demos had in their own study."""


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


class Renamed(Change):
    """One of a factor's values got a new name. The other fields say what else that value names."""

    event: Literal["rename"] = "rename"
    factor: str
    old: str
    new: str
    merges: bool = False
    """Whether `new` was in use already."""
    keeps_seed: bool = True
    """Whether scenes are still drawn as for `old`. In a merge, that is so only if `old` has trials."""
    templates: tuple[str, ...] = ()
    """The study's instructions that have the factor as a placeholder."""
    task_part: int | None = Field(default=None, ge=0)
    """Its place among the values that make up a task's name."""
    names_object: bool = False
    names_background: bool = False
    names_camera: bool = False
    positions_of: tuple[str, ...] = ()
    """The cameras whose tripod position it names."""


class Trimmed(Change):
    event: Literal["trim"] = "trim"
    spans: dict[str, Span]


class Pruned(_Line):
    """Files are about to be deleted. It cannot be undone."""

    event: Literal["prune"] = "prune"
    files: dict[str, str]
    """Each episode's id, by its path in the study."""
    fingerprints: dict[str, str]
    """Of the rejected ones, by id, so that an import or a merge does not bring them back."""


class Doubted(_Line):
    """The arm's angles may be false in these episodes. It is a finding, and cannot be undone."""

    event: Literal["doubt"] = "doubt"
    episodes: tuple[str, ...]
    cause: str | None
    """None lifts the doubt."""


class Undone(_Line):
    event: Literal["undo"] = "undo"
    of: str
    renames_back: bool = False
    """Of a rename: whether what was stored under the new name since then gets the old one."""


Event = (
    BridgeAccepted
    | Retagged
    | Rejected
    | Restored
    | Added
    | Marked
    | Scored
    | Renamed
    | Trimmed
    | Pruned
    | Doubted
    | Undone
)

_KINDS: dict[str, type[Event]] = {kind.model_fields["event"].default: kind for kind in get_args(Event)}


def append(path: Path, entry: Event) -> None:
    busy = f"Another process keeps {path} locked; stop it and try again."
    with files.locked(path, busy=busy, timeout_s=10), path.open("a+b") as file:
        file.seek(0)
        unfinished = file.read().rpartition(b"\n")[2]
        if unfinished:
            file.write(b"\n" if _is_json(unfinished) else _TORN + b"\n")
        content = entry.model_dump_json().encode().removesuffix(b"}")
        file.write(b'%b,"crc32":%d}\n' % (content, zlib.crc32(content)))
        file.flush()
        os.fsync(file.fileno())
    files.sync(path.parent)


def read(path: Path) -> list[Event]:
    """The entries, oldest first. A line that a crash left unfinished is skipped."""
    return list(read_numbered(path).values())


def read_numbered(path: Path) -> dict[int, Event]:
    """The entries by their line numbers."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    entries = {}
    for number, line in enumerate(lines, start=1):
        origin, checksum = f"{path}, line {number}", _CHECKSUM.search(line)
        if _is_json(line):
            if checksum and int(checksum[1]) != zlib.crc32(line[: checksum.start()]):
                raise InputError(
                    f"{origin} fails its checksum, so it was damaged or edited; restore the file, "
                    f"or correct the line and delete `{checksum[0][:-1].decode()}` from its end."
                )
            event = parse_record(_Line, line, origin, version=FORMAT_VERSION).event
            if event not in _KINDS:
                raise InputError(f"{origin} has the unknown event {event!r:.40}; upgrade robot-stack.")
            entries[number] = parse_record(_KINDS[event], line, origin)
        elif checksum or (line.strip() and number < len(lines) and not line.rstrip().endswith(_TORN)):
            raise InputError(
                f"{origin} is damaged; restore the file, or delete that line and make its change again."
            )
    return entries


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
