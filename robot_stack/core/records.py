"""Validated JSON that the program writes and reads back."""

import json
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from robot_stack.core.errors import InputError


class Record(BaseModel):
    """An immutable value that travels as JSON. Keys that it does not know are ignored.

    A field with an `alias` is stored under that older, released name.
    """

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, populate_by_name=True, serialize_by_alias=True
    )


R = TypeVar("R", bound=Record)


def check_version(found: object, supported: int, origin: object) -> None:
    """Refuses data from a later release, because reading it could give a wrong result."""
    if not isinstance(found, int) or found < 1:
        raise InputError(
            f"{origin} needs a whole number as its format_version; see docs/reference/formats.md."
        )
    if found > supported:
        raise InputError(
            f"{origin} has format version {found}, and this release reads up to {supported}; "
            "upgrade robot-stack."
        )


def parse_record(kind: type[R], text: str | bytes, origin: object, *, version: int | None = None) -> R:
    """Reads stored JSON, first checking its `format_version` against `version` if one is given."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{origin} is not valid JSON ({error}); fix it, or restore it from a copy."
        ) from None
    if version is not None:
        check_version(content.get("format_version") if isinstance(content, dict) else None, version, origin)
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        if cause := first.get("ctx", {}).get("error"):
            raise InputError(f"{origin}: {cause}") from None
        where = ".".join(map(str, first["loc"]))
        raise InputError(
            f"{origin} is not valid at {where!r} ({first['msg']}); see docs/reference/formats.md."
        ) from None
