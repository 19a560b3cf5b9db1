"""The names that `study.yaml` gives to factors and values, and the `{factor}` placeholders in its texts."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Annotated

from pydantic import Field

MAX_NAME_LENGTH = 80

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_LIKELY_TYPO = 0.75


def placeholders(text: str) -> list[str]:
    """Whatever stands between braces in `text`."""
    return _PLACEHOLDER.findall(text)


def misspelt_placeholder(text: str, factors: Collection[str]) -> str | None:
    """A placeholder that is nearly a factor's name. Braces around any other words are plain text."""
    others = (name for name in placeholders(text) if name not in factors)
    return next((name for name in others if difflib.get_close_matches(name, factors, 1, _LIKELY_TYPO)), None)


def fill_in(text: str, cell: Mapping[str, str]) -> str:
    """Replaces each `{factor}` by the cell's value, with spaces for underscores."""
    return _PLACEHOLDER.sub(lambda found: words_of(cell[found[1]]) if found[1] in cell else found[0], text)


def words_of(value: str) -> str:
    return value.replace("_", " ")
