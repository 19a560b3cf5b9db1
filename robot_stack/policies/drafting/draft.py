"""A manifest in the making, with a sentence for each thing in it that was guessed."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from robot_stack.core.errors import InputError
from robot_stack.datasets.manifest import (
    FORMAT_VERSION,
    UNKNOWN_LABEL,
    Manifest,
    label_cells,
    parse_manifest,
)
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.suite import trial_cells

ALL_DEMOS = "demos"


@dataclass
class Draft:
    fields: dict[str, Any] = field(default_factory=dict)
    """The manifest's keys. It has no `cells` while they are not known."""
    guesses: dict[str, str] = field(default_factory=dict)
    """By the key that they are about."""
    is_served_by_us: bool = False
    """Whether the manifest is for `serve`. Otherwise it is for `evaluate`, beside a server's address."""

    def guess(self, key: str, value: object, why: str) -> None:
        self.fields[key], self.guesses[key] = value, why

    def manifest(self) -> Manifest:
        """Checks the fields. It lists no cell while they are not known."""
        fields = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex, "cells": []} | self.fields
        return parse_manifest(json.dumps(fields), "The drafted manifest")

    def set_seen(self, study: Study, cells: Sequence[Cell]) -> None:
        labelled = label_cells(study.design, ((cell, "seen") for cell in cells))
        self.fields["cells"] = [each.model_dump(exclude={"count"}) for each in labelled]
        self.fields.pop("episodes", None)

    def to_json(self, study: Study) -> bytes:
        """Cells that are not known get a label that must be replaced before the manifest can be used."""
        content = self.manifest().model_dump(mode="json")
        if "cells" not in self.fields:
            cells = dict.fromkeys([*study.design.base_cells, *_demo_cells(study), *trial_cells(study.spec)])
            content["cells"] = [{"factors": dict(cell), "label": UNKNOWN_LABEL} for cell in cells]
        return json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n"


def seen_cells(study: Study, words: Sequence[str]) -> list[Cell]:
    """From the words given to --seen."""
    cells = [study.store.check_tags(Cell.parse(word), "--seen") for word in words if word != ALL_DEMOS]
    if ALL_DEMOS in words and not _demo_cells(study):
        raise InputError(f"{study.root} has no demos; name each training cell, as in --seen a=x,b=y.")
    return cells + _demo_cells(study) * (ALL_DEMOS in words)


def _demo_cells(study: Study) -> list[Cell]:
    return [study.design.cell(entry.tags) for entry in study.store.originals()]
