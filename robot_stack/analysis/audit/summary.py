"""The audit of a dataset's tags: its associations, findings and sub-datasets."""

from dataclasses import dataclass
from typing import Any

from robot_stack.analysis.audit.factors import Association, Kind, associations
from robot_stack.analysis.audit.findings import Finding, findings
from robot_stack.analysis.audit.source import Source
from robot_stack.analysis.audit.subsets import Subsets, compare_subsets
from robot_stack.design.columns import Column

_FEW_VALUES = 10
_MISSING = ("nan", "n/a", "na", "null", "?", "-")


@dataclass(frozen=True)
class Audit:
    source: Source
    associations: list[Association]
    findings: list[Finding]
    subsets: Subsets | None

    @classmethod
    def of(cls, source: Source) -> "Audit":
        found = associations(source)
        source.notes.extend(
            note for name, each in source.demos.columns.items() if (note := _column_warning(name, each))
        )
        subsets = None if source.groups is None else compare_subsets(source.demos, source.groups)
        return cls(source, found, findings(found, source.camera_factor), subsets)

    def of_kind(self, kind: Kind) -> list[Association]:
        return [each for each in self.associations if each.check.kind == kind]

    @property
    def varying(self) -> list[Association]:
        """The associations, without the unplanned factors that were the same in every demo."""
        return [
            each for each in self.associations if each.check.kind != "unplanned" or each.joint.nuisances.any()
        ]

    @property
    def scope(self) -> str:
        """A sentence or two on which demos were measured."""
        what = "rows" if self.source.basis == "table" else f"{self.source.basis} demos"
        constant = dict.fromkeys(
            each.check.nuisance for each in self.of_kind("unplanned") if not each.joint.nuisances.any()
        )
        same = f" The same in all: {', '.join(constant)}." if constant else ""
        return f"Measured over {len(self.source.demos):,} {what}.{same}"

    def as_json(self) -> dict[str, Any]:
        kinds: dict[str, Kind] = {"pairs": "pair", "joint": "joint", "unplanned": "unplanned"}
        return {
            "basis": self.source.basis,
            "demos": len(self.source.demos),
            **{key: [each.as_json() for each in self.of_kind(kind)] for key, kind in kinds.items()},
            "findings": [
                {
                    "severity": each.severity,
                    "task": each.association.check.task,
                    "nuisance": each.association.check.nuisance_key,
                    "text": each.text,
                }
                for each in self.findings
            ],
            **(self.subsets or Subsets([], [])).as_json(),
            "augmentation": [vars(each) for each in self.source.augmentation],
            "cautions": list(self.source.cautions),
            "notes": self.source.notes,
        }


def _column_warning(name: str, column: Column) -> str | None:
    if len(column.values) == 1:
        return f"{name} has one value only, so nothing about it was tested."
    if len(column.values) > max(_FEW_VALUES, len(column) / 2):
        return f"{name} has {len(column.values):,} values in {len(column):,} demos, like an id; group them."
    if missing := next((value for value in column.values if value.casefold() in _MISSING), None):
        return f"{missing!r} counts as a value of {name}; if it means unknown, remove those rows."
    return None
