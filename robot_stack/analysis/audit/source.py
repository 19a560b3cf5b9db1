"""The demos that an audit or a bridge starts from: a study's, or a table's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np

from robot_stack.analysis.audit import unplanned_factors
from robot_stack.analysis.audit.observations import observation_cautions, unused_cameras
from robot_stack.analysis.audit.unplanned_factors import UnplannedFactor
from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.study import Study
from robot_stack.datasets.study_log import StudyLog
from robot_stack.datasets.tables import Table, read_table
from robot_stack.datasets.tables.spelling import name_key
from robot_stack.design.association import ContingencyTable
from robot_stack.design.columns import Column, TagColumns

MAX_FACTORS = 32

_UNPLANNED_COLUMNS = ("sitting", "session", "operator")
_RECORDED_GROUPINGS = ("session", "sitting", "operator", "source")


@dataclass(frozen=True)
class AugmentationEffect:
    """How augmented episodes change the NMI of one pair of factors."""

    task: str
    nuisance: str
    nmi_before: float
    nmi_after: float

    def __str__(self) -> str:
        before, after = f"{self.nmi_before:.3f}", f"{self.nmi_after:.3f}"
        return f"NMI of {self.task} with {self.nuisance}: {before} as recorded, {after} with augmentation."


@dataclass(frozen=True)
class Source:
    demos: TagColumns
    basis: Literal["recorded", "planned", "table"]
    unplanned: Sequence[UnplannedFactor] = ()
    groups: Column | None = None
    """Each demo's sub-dataset."""
    camera_factor: str | None = None
    notes: list[str] = field(default_factory=list)
    augmentation: Sequence[AugmentationEffect] = ()
    cautions: Sequence[str] = ()
    """The ways in which a policy's images or instructions give a factor away."""


def is_table(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"There is no folder or table {path}; check the path.")
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"{path} is a file of settings; give the study's folder, or a table.")
    return not path.is_dir()


def of_study(
    study: Study, tasks: Sequence[str] = (), nuisances: Sequence[str] = (), by: str | None = None
) -> Source:
    """The demos that training would use or, if there are none yet, the planned demos."""
    design = study.design
    for name in (*tasks, *nuisances):
        check_choice(study.root, "factor", name, design.factors)
    tasks = tasks or [name for name in design.names("task") if name not in nuisances]
    nuisances = nuisances or [name for name in design.names("nuisance") if name not in tasks]
    _check_roles(tasks, nuisances)
    entries = study.store.outside_held_out()
    held_out = len(study.store.kept()) - len(entries)
    notes = [f"Left out the {held_out} demo{'s' * (held_out > 1)} in held-out cells."] if held_out else []
    notes += unused_cameras(study.store, entries)
    cautions = observation_cautions(study.store, entries)
    if not entries:
        wanted = study.plan().wanted
        if not wanted:
            raise InputError(f"{study.root} has no demos and no plan; import some first.")
        cells = [cell for cell, count in wanted.items() for _ in range(count)] if by else []
        groups = Column.of(_tag_groups(study.log, cells, by)) if by else None
        planned = TagColumns.counted(wanted, tasks, nuisances)
        return Source(planned, "planned", (), groups, design.camera_factor, notes, cautions=cautions)
    demos = TagColumns.of([entry.tags for entry in entries], tasks, nuisances)
    found = unplanned_factors.of_entries(
        [entry.recorded for entry in entries], max(len(demos.columns[name].values) for name in tasks)
    )
    groups = Column.of(groups_of(study.log, entries, by)) if by else None
    unplanned = [each for each in found if each.name not in demos.columns]
    changes = _augmentation_effects(entries, tasks, nuisances)
    if made := sum(entry.derivation is not None for entry in entries):
        notes.append(f"{made} of the {len(entries)} demos are augmented, and p counts each as new evidence.")
        notes += map(str, changes)
    return Source(demos, "recorded", unplanned, groups, design.camera_factor, notes, changes, cautions)


def nmi_by_augmenting(study: Study) -> list[AugmentationEffect]:
    tasks, nuisances = study.design.names("task"), study.design.names("nuisance")
    return _augmentation_effects(study.store.outside_held_out(), tasks, nuisances)


def _augmentation_effects(
    entries: Sequence[CatalogueEntry], tasks: Sequence[str], nuisances: Sequence[str]
) -> list[AugmentationEffect]:
    originals = [entry for entry in entries if entry.derivation is None]
    if not 0 < len(originals) < len(entries):
        return []

    def nmi(demos: Sequence[CatalogueEntry], *factors: str) -> float:
        return ContingencyTable.of(*(Column.of(each.tags[n] for each in demos).codes for n in factors)).nmi()

    pairs = product(tasks, nuisances)
    return [AugmentationEffect(*pair, nmi(originals, *pair), nmi(entries, *pair)) for pair in pairs]


def groups_of(study_log: StudyLog, entries: Sequence[CatalogueEntry], by: str) -> list[str]:
    """The name of each demo's sub-dataset, for `--by`."""
    if by in study_log.design.factors or by not in _RECORDED_GROUPINGS:
        return _tag_groups(study_log, [entry.tags for entry in entries], by)
    if by in ("session", "sitting"):  # The second is the older name, and keeps its labels.
        numbers = unplanned_factors.session_numbers([each.recorded for each in entries])
        return [f"{by} {number}" for number in numbers]
    if by == "operator":
        return [entry.recorded.operator for entry in entries]
    arrivals = [each for each in study_log.decisions().in_force if isinstance(each, log.Added)]
    sources = {episode: each.source for each in arrivals for episode in each.episodes}
    return [sources.get(entry.id, "recorded here") for entry in entries]


def of_table(path: Path, tasks: Sequence[str], nuisances: Sequence[str], by: str | None = None) -> Source:
    if not (tasks and nuisances):
        columns = ", ".join(read_table(path).columns)
        raise InputError(f"Name the columns with --task and --nuisance; {path} has {columns:.300}.")
    _check_roles(tasks, nuisances)
    table = read_table(path, [*tasks, *nuisances, *([by] if by else [])])
    tags = {name: Column.of(table.labels(name)) for name in (*tasks, *nuisances)}
    demos = TagColumns(tags, tasks, nuisances)
    groups = (demos.columns.get(by) or Column.of(table.labels(by))) if by else None
    used = {name_key(name) for name in demos.columns}
    found = [
        _unplanned_column(table, name) for name in _UNPLANNED_COLUMNS if table.has(name) and name not in used
    ]
    return Source(demos, "table", found, groups, None, table.notes)


def _unplanned_column(table: Table, name: str) -> UnplannedFactor:
    column = Column.of(table.labels(name, allow_empty=True))
    rows = np.flatnonzero(np.array([bool(value) for value in column.values])[column.codes])
    return UnplannedFactor(name, column.rows(rows), rows)


def _tag_groups(study_log: StudyLog, cells: Sequence[Mapping[str, str]], by: str) -> list[str]:
    design = study_log.design
    if by in design.factors:
        return [cell[by] for cell in cells]
    if by in _RECORDED_GROUPINGS:
        raise InputError(f"--by {by} needs recorded demos; give a factor, or role.")
    check_choice("--by", "name", by, [*design.factors, "role", *_RECORDED_GROUPINGS])
    roles = dict.fromkeys(study_log.bridges(), "bridge") | dict.fromkeys(design.base_cells, "base")
    return [roles.get(design.cell(cell), "unplanned") for cell in cells]


def _check_roles(tasks: Sequence[str], nuisances: Sequence[str]) -> None:
    names = [name_key(name) for name in (*tasks, *nuisances)]
    if not tasks:
        raise InputError("There is no task factor; name one with --task.")
    if len(names) > MAX_FACTORS:
        raise InputError(f"That is {len(names)} factors, and the limit is {MAX_FACTORS}; name fewer.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{name!r:.80} is named twice; give each factor to --task or --nuisance, once.")
