"""The errors that users see. Each message names the cause and the fix."""

import difflib
from collections.abc import Collection, Iterable

_MOST_LISTED = 12


class RobotStackError(Exception):
    """The work could not finish."""

    exit_status = 1


class InputError(RobotStackError):
    """An argument or a file is wrong."""

    exit_status = 2


class StoppedError(RobotStackError):
    """The operator ended the work before it was finished. Nothing went wrong."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """The message for a name that is not valid. It suggests the nearest valid name, or lists them."""
    choices = list(valid)
    shown = str(name)[:80]
    nearest = difflib.get_close_matches(shown.lower(), choices, n=1)
    if nearest:
        return f"unknown {kind} {shown!r}; did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > _MOST_LISTED else ""
    return f"unknown {kind} {shown!r}; choose from {', '.join(choices[:_MOST_LISTED])}{more}."


def check_choice(origin: object, kind: str, name: object, valid: Collection[str]) -> None:
    """Raises unless `name` is valid. `origin` is the flag or the file that gave it."""
    if name not in valid:
        raise InputError(f"{origin}: {unknown(kind, name, valid)}")


def one_line(error: object) -> str:
    """A library's error message, without its line breaks."""
    return " ".join(str(error).split())


def and_more(count: int) -> str:
    """Follows the first items of a list: " and 3 more", or nothing if `count` is not above 0."""
    return f" and {count:,} more" if count > 0 else ""


def describe(error: RobotStackError | OSError) -> str:
    """The error's message. An `OSError` is a full disk, say, or a folder that may not be written to."""
    if isinstance(error, RobotStackError):
        return str(error)
    return f"{error.filename or 'The system refused'}: {error.strerror or error}."
