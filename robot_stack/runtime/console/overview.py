"""The routes for a study as a whole: its coverage, its audit, and its bridge."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from robot_stack.analysis.audit import bridge_problem, source
from robot_stack.analysis.audit.bridge_proposal import BridgeProposal, propose
from robot_stack.analysis.audit.coverage import coverage
from robot_stack.analysis.audit.summary import Audit
from robot_stack.analysis.report.grid import coverage_grid
from robot_stack.core.errors import RobotStackError
from robot_stack.core.files import free_mb
from robot_stack.core.images import encode_jpeg
from robot_stack.core.records import Record
from robot_stack.datasets.study import Study
from robot_stack.design.association import ContingencyTable
from robot_stack.design.cell import Cell
from robot_stack.design.columns import TagColumns
from robot_stack.runtime.console.library import NotFoundError, Shelf

_MOST_DEMOS = 10_000

router = APIRouter()


class Acceptance(Record):
    budget: int | None = Field(default=None, ge=0, le=_MOST_DEMOS)
    add: list[dict[str, Any]]
    planned: int
    """These two quote the proposal that was shown, which must still be the one."""


@router.get("/coverage")
def show_coverage(library: Shelf) -> dict[str, Any]:
    study = library.study
    plan = study.plan()
    grid = coverage_grid(study.design, coverage(study.design, plan))
    return {
        "name": study.root.resolve().name,
        "corner": grid.corner,
        "columns": [list(column.values()) for column in grid.columns],
        "rows": [
            {"name": name, "cells": [each and {**vars(each), "cell": dict(each.cell)} for each in cells]}
            for name, cells in grid.rows
        ],
        "now": _worst_pair(study, plan.recorded),
        "whenComplete": _worst_pair(study, plan.when_complete),
        "freeMb": free_mb(study.root),
        "leastFreeMb": study.design.quality.min_free_mb,
    }


@router.get("/audit")
def show_audit(library: Shelf) -> dict[str, Any]:
    audit = Audit.of(source.of_study(library.study))
    return audit.as_json() | {"scope": audit.scope}


@router.get("/bridge")
def show_bridge(
    library: Shelf, budget: Annotated[int | None, Query(ge=0, le=_MOST_DEMOS)] = None
) -> dict[str, Any]:
    study = library.study
    proposal = propose(bridge_problem.of_study(study), budget)
    if study.is_planned:
        bridge_problem.check_layouts(study, proposal)
    return {
        "add": _additions(proposal),
        "planned": study.plan().total,
        "before": proposal.before,
        "after": proposal.after,
        "cautions": proposal.cautions(),
        "canAccept": study.is_planned,
    }


@router.post("/bridge")
def accept_bridge(library: Shelf, shown: Acceptance) -> dict[str, int]:
    with library.editing() as study:
        proposal = propose(bridge_problem.of_study(study), shown.budget)
        if (_additions(proposal), study.plan().total) != (shown.add, shown.planned):
            raise RobotStackError(
                "The study has changed since this bridge was proposed; look at the new one."
            )
        bridge_problem.accept(study, proposal)
    return {"added": proposal.size}


@router.get("/reference")
def show_reference(library: Shelf, camera: Annotated[str, Query(pattern=r"^\w{1,40}$")]) -> Response:
    """The view that the camera is checked against or, on the simulator, how it saw the first demo begin."""
    study = library.study
    if number := study.views.numbers([camera]).get(camera):
        return Response(study.views.path(camera, number).read_bytes(), media_type="image/jpeg")
    for entry in study.store.catalogue().kept[:1]:
        if camera in (episode := entry.open()).cameras():
            (image,) = episode.images(camera, [0])
            return Response(encode_jpeg(image), media_type="image/jpeg")
    raise NotFoundError(f"The camera {camera} has no reference view before its first episode.")


def _additions(proposal: BridgeProposal) -> list[dict[str, Any]]:
    return [{"factors": dict(cell), "count": count} for cell, count in proposal.add.items()]


def _worst_pair(study: Study, counts: dict[Cell, int]) -> dict[str, Any] | None:
    """As the audit counts: without the held-out cells."""
    tasks, nuisances = study.design.names("task"), study.design.names("nuisance")
    counts = {cell: count for cell, count in counts.items() if cell not in study.design.held_out_cells}
    if not (sum(map(bool, counts.values())) > 1 and tasks and nuisances):  # One cell has no NMI to speak of.
        return None
    columns = TagColumns.counted(counts, tasks, nuisances).columns
    joints = {
        (task, nuisance): ContingencyTable.of(columns[task].codes, columns[nuisance].codes)
        for task in tasks
        for nuisance in nuisances
    }
    (task, nuisance), worst = max(joints.items(), key=lambda item: item[1].nmi())
    return {"task": task, "nuisance": nuisance, "nmi": worst.nmi(), "components": worst.components()}
