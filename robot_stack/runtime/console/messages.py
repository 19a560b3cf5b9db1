"""Words the routes' errors for the page, which has neither a validator's terms nor a command's flags."""

import re
from collections.abc import Mapping
from typing import Any

_FLAG = r"--[a-z][a-z-]*"
_REQUIREMENTS = {
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "finite_number": "a number",
    "greater_than_equal": "at least {ge:,g}{unit}",
    "less_than_equal": "at most {le:,g}{unit}",
    "string_too_long": "at most {max_length:,} characters long",
}


def invalid_request(problem: Mapping[str, Any]) -> str:
    """The message for one of pydantic's validation errors, such as "The budget must be a whole number."."""
    kind, limits = problem["type"], problem.get("ctx", {})
    if kind == "too_short":
        return "Nothing was chosen, so nothing was changed."
    if kind == "too_long":
        return f"Choose at most {limits['max_length']:,} at a time."
    if kind not in _REQUIREMENTS:
        return "The console cannot use this request; reload the page."
    field = str(problem["loc"][1])
    requirement = _REQUIREMENTS[kind].format(**limits, unit=" m" * field.endswith("_m"))
    return f"The {field.removesuffix('_m').replace('_', ' ')} must be {requirement}."


def without_flags(message: str) -> str:
    """Drops the flag that starts a message, and each later clause that advises one.

    So a message that the page can show gives such advice in a clause of its own. A whole command in
    backticks stays, as it can be run as it is.
    """
    message = re.sub(rf"^{_FLAG}: (.)", lambda found: found[1].upper(), message)
    cause, *advice = re.split(r"(?<=[.;]) ", re.sub(rf"^{_FLAG} ", "", message))
    kept = (clause for clause in advice if not re.search(rf"(^| ){_FLAG}", re.sub("`.*?`", "", clause)))
    return re.sub(";$", ".", " ".join([cause, *kept]))
