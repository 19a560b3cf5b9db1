"""The study's log of decisions: JSON Lines, only ever appended to."""

import json
import os
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

from pydantic import Field

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record

FORMAT_VERSION = 1

_TORN = b"\x18"
"""ASCII's "cancel". It ends a line that a crash left unfinished, which tells it from later damage."""


class Addition(Record):
    factors: dict[str, str]
    count: int = Field(ge=1)


class BridgeAccepted(Record):
    format_version: int = FORMAT_VERSION
    event: Literal["bridge"] = "bridge"
    at: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    add: tuple[Addition, ...]


def append(path: Path, entry: BridgeAccepted) -> None:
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


def read(path: Path) -> list[BridgeAccepted]:
    """The entries, oldest first. A torn line was never reported as written, so it is passed over."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    entries = []
    for number, line in enumerate(lines, start=1):
        if _is_json(line):
            entries.append(
                parse_record(BridgeAccepted, line, f"{path}, line {number}", version=FORMAT_VERSION)
            )
        elif line.strip() and number < len(lines) and not line.rstrip().endswith(_TORN):
            raise InputError(f"{path}, line {number} is damaged; restore the file, or delete that line.")
    return entries


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
