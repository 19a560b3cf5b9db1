"""Reads YAML that a person wrote into plain text, lists and maps, within limits.

Every scalar stays text, and the settings model decides what is a number. YAML's own guesses would turn a
factor value such as `no`, `010` or `1.10` into something else.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from robot_stack.core.errors import InputError
from robot_stack.core.text import decode

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 100_000

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_OPENCV_HEADER = re.compile(r"^%YAML:", re.MULTILINE)
"""OpenCV starts its files with this, which is not YAML."""


class YamlFile:
    """A YAML file's content, and the line number of each part of it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0
        text = _read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # From web pages.
        self._root = self._compose(_OPENCV_HEADER.sub("#", text, count=1))
        self.content = self._plain(self._root, depth=0)

    def line_of(self, location: Sequence[str | int]) -> int | None:
        """The line of the deepest part of `location` (keys and indices) that the file has."""
        node, line = self._root, None
        for step in location:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == step:
                        node, line = value, key.start_mark.line + 1
                        break
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line + 1
        return line

    def _compose(self, text: str) -> yaml.Node:
        try:
            depth = 0
            for event in yaml.parse(text, yaml.SafeLoader):  # Not recursive, unlike composing.
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                self._check_depth(depth)
            root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            fix = "indent with spaces, not tabs" if "\\t" in str(error.problem) else "check its syntax"
            raise InputError(f"{self._path}, line {line}: not valid YAML ({error.problem}); {fix}.") from None
        except yaml.YAMLError:
            raise InputError(f"{self._path} holds control characters; save it as plain text.") from None
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{self._path} holds no settings; write them as `key: value` lines.")
        return root

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"{self._path} nests more than {MAX_DEPTH} levels deep; flatten it.")

    def _plain(self, node: yaml.Node, depth: int) -> object:
        self._check_depth(depth)
        self._values += 1
        if self._values > MAX_VALUES:
            raise InputError(f"{self._path} expands to more than {MAX_VALUES:,} values; use fewer aliases.")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        return None if node.tag == _NULL else node.value.strip()

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, child in node.value:
            where = f"{self._path}, line {key.start_mark.line + 1}"
            value = self._plain(child, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be a name; put text that starts with {{ in quotes.")
            if key.value in own:
                raise InputError(f"{where}: {key.value!r} is given twice; keep one.")
            if key.tag == _MERGE and isinstance(value, dict):
                merged.update(value)
            else:
                own[key.value] = value
        return merged | own


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"There is no file {path}; check the path.")
    with path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 1024} kB, the limit for a settings file; shorten it.")
    if (decoded := decode(raw)) is None:
        raise InputError(f"{path} is not UTF-8 text; save the file as UTF-8.")
    return decoded[0]
