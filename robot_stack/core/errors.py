"""The errors that users see. Each message names the cause and the fix."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 12


class RobotStackError(Exception):
    """The work could not finish."""

    exit_status = 1


class InputError(RobotStackError):
    """An argument or a file is wrong."""

    exit_status = 2


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Words the complaint about a name that is not among the valid ones, offering the nearest."""
    choices = list(valid)
    shown = str(name)[:80]
    nearest = difflib.get_close_matches(shown.lower(), choices, n=1)
    if nearest:
        return f"unknown {kind} {shown!r}; did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > _MOST_LISTED else ""
    return f"unknown {kind} {shown!r}; choose from {', '.join(choices[:_MOST_LISTED])}{more}."


def describe_os_error(error: OSError) -> str:
    """Words a failure of the operating system, such as a full disk, without a traceback."""
    if error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return f"{error.strerror or error}."
