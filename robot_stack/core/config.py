"""Validation of the files that people edit. The first mistake is reported in one sentence."""

import re
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, ValidationError, model_validator
from pydantic_core import ErrorDetails

from robot_stack.core.errors import InputError, unknown
from robot_stack.core.records import Record
from robot_stack.core.yaml_file import YamlFile


class ConfigError(ValueError):
    """Raised by a validator that knows where, below its own model, the mistake stands."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


class Settings(Record):
    """A section of a settings file. An unknown key is an error that names the nearest valid one.

    A field's `validation_alias` is its older name, which is still accepted.
    """

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: object) -> object:
        if isinstance(content, dict):
            older = {each.validation_alias or name: name for name, each in cls.model_fields.items()}
            for key in content:
                name = older.get(key, key)
                if name not in cls.model_fields:
                    raise ConfigError(unknown("key", key, cls.model_fields), key)
                if name != key and name in content:
                    raise ConfigError(f"{key!r} is the older name of {name!r}; keep only one.", key)
        return content


def _first_version(version: int) -> int:
    if version != 1:
        raise ValueError(f"this release reads format_version 1, not {version}; upgrade robot-stack.")
    return version


FormatVersion = Annotated[int, AfterValidator(_first_version)]

S = TypeVar("S", bound=Settings)


def load_settings(kind: type[S], path: Path) -> S:
    return parse_settings(kind, YamlFile(path), path)


def parse_settings(kind: type[S], file: YamlFile, path: Path) -> S:
    try:
        return kind.model_validate(file.content)
    except ValidationError as failure:
        error = failure.errors()[0]
    cause = error.get("ctx", {}).get("error")
    line = file.line_of((*error["loc"], *getattr(cause, "location", ())))
    raise InputError(f"{path}{f', line {line}' if line else ''}: {cause or _explain(error)}")


def _explain(error: ErrorDetails) -> str:
    key = next((step for step in reversed(error["loc"]) if isinstance(step, str)), "the file")
    context = error.get("ctx", {})
    match error["type"]:
        case "missing" if isinstance(error["loc"][-1], int):
            return f"{key!r} has too few numbers; give one for each axis."
        case "missing":
            return f"the key {key!r} is missing; add it."
        case "literal_error":
            return unknown(key, error["input"], re.findall(r"'(.*?)'", context["expected"]))
        case "model_type" | "model_attributes_type" | "dict_type":
            rule = "should hold `key: value` pairs"
        case "tuple_type":
            rule = "should be a list, such as [a, b]"
        case "too_short":
            return f"{key!r} needs at least {context['min_length']} entries; add some."
        case "too_long":
            return f"{key!r} takes at most {context['max_length']} entries; remove some."
        case _:
            rule = re.sub(r"^(Input|String) |, unable to parse.*", "", error["msg"])
    found = "empty" if error["input"] is None else f"{error['input']!r:.60}"
    return f"{key!r} {rule}, not {found}."
