"""The routes for a study as a whole: its coverage, its audit, and its bridge."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from robot_stack.analysis.audit import bridge_problem, source
from robot_stack.analysis.audit.bridge_proposal import BridgeProposal, propose
from robot_stack.analysis.audit.coverage import coverage_grid
from robot_stack.analysis.audit.summary import Audit
from robot_stack.core.errors import RobotStackError
from robot_stack.core.files import free_mb
from robot_stack.core.images import encode_jpeg
from robot_stack.core.records import Record
from robot_stack.datasets import curation
from robot_stack.datasets.study import Study
from robot_stack.design.association import ContingencyTable
from robot_stack.design.cell import Cell
from robot_stack.design.columns import TagColumns
from robot_stack.design.names import MAX_NAME_LENGTH
from robot_stack.runtime.console.messages import without_flags
from robot_stack.runtime.console.study_access import InjectedStudy, NotFoundError

_MAX_BUDGET = 10_000

router = APIRouter()


class AcceptBridgeRequest(Record):
    """Repeats the proposal that the page showed, so that an outdated one can be refused."""

    budget: int | None = Field(default=None, ge=0, le=_MAX_BUDGET)
    add: list[dict[str, Any]]
    planned: int


class WithdrawBridgeRequest(Record):
    bridge: str
    """The id of the bridge to withdraw. It must still be the latest."""


@router.get("/version")
def show_version(access: InjectedStudy) -> dict[str, str]:
    """A cheap way for a page to learn that what it shows is out of date."""
    return {"version": access.version()}


@router.get("/coverage")
def show_coverage(access: InjectedStudy) -> dict[str, Any]:
    study = access.study
    plan = study.plan()
    grid = coverage_grid(study.design, plan)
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
def show_audit(access: InjectedStudy) -> dict[str, Any]:
    audit = Audit.of(source.of_study(access.study))
    return audit.as_json() | {"scope": audit.scope}


@router.get("/bridge")
def show_bridge(
    access: InjectedStudy, budget: Annotated[int | None, Query(ge=0, le=_MAX_BUDGET)] = None
) -> dict[str, Any]:
    study = access.study
    proposal = propose(bridge_problem.of_study(study), budget)
    bridge_problem.check_layouts(study, proposal)
    return {
        "add": _additions(proposal),
        "planned": study.plan().total,
        "before": proposal.before,
        "after": proposal.after,
        "cautions": list(map(without_flags, proposal.cautions())),
        "setUpS": proposal.set_up_s,
    }


@router.post("/bridge")
def accept_bridge(access: InjectedStudy, shown: AcceptBridgeRequest) -> dict[str, int]:
    with access.editing() as study:
        proposal = propose(bridge_problem.of_study(study), shown.budget)
        if (_additions(proposal), study.plan().total) != (shown.add, shown.planned):
            raise RobotStackError(
                "The study has changed since this bridge was proposed; look at the new one."
            )
        bridge_problem.accept(study, proposal)
    return {"added": proposal.size}


@router.get("/bridge/accepted")
def list_accepted_bridges(access: InjectedStudy) -> list[dict[str, Any]]:
    return [{"id": each.id, "size": each.size} for each in access.study.log.accepted_bridges()]


@router.post("/bridge/withdraw")
def withdraw_bridge(access: InjectedStudy, body: WithdrawBridgeRequest) -> dict[str, int]:
    with access.editing() as study:
        return {"withdrawn": curation.withdraw_bridge(study, body.bridge).size}


@router.get("/reference")
def show_reference(
    access: InjectedStudy,
    camera: Annotated[str, Query(pattern=r"^\w{1,40}$")],
    position: Annotated[str | None, Query(min_length=1, max_length=MAX_NAME_LENGTH)] = None,
    trial: str | None = None,
) -> Response:
    """Returns the image to lay over a camera's live view.

    That is the first frame of `trial`, if one is given. Otherwise it is the camera's reference image at that
    position or, if it has none, the first frame of the first demo there.
    """
    study = access.study
    if trial is None and (path := study.views.newest(camera, position)):
        return Response(path.read_bytes(), media_type="image/jpeg")
    factor = study.design.camera_positions.get(camera, "")
    demos = (entry for entry in study.store.catalogue().kept if entry.tags.get(factor) == position)
    entry = access.entry(trial) if trial else next(demos, None)
    if entry and camera in (episode := entry.open()).cameras():
        return Response(encode_jpeg(episode.image(camera)), media_type="image/jpeg")
    raise NotFoundError(f"The camera {camera} has no reference image before its first episode.")


def _additions(proposal: BridgeProposal) -> list[dict[str, Any]]:
    return [{"factors": dict(cell), "count": count} for cell, count in proposal.add.items()]


def _worst_pair(study: Study, counts: dict[Cell, int]) -> dict[str, Any] | None:
    """Returns the task and nuisance factors with the highest NMI, leaving out held-out cells."""
    tasks, nuisances = study.design.names("task"), study.design.names("nuisance")
    counts = {cell: count for cell, count in counts.items() if cell not in study.design.held_out_cells}
    if not (sum(map(bool, counts.values())) > 1 and tasks and nuisances):  # NMI needs two cells.
        return None
    columns = TagColumns.counted(counts, tasks, nuisances).columns
    tables = {
        (task, nuisance): ContingencyTable.of(columns[task].codes, columns[nuisance].codes)
        for task in tasks
        for nuisance in nuisances
    }
    (task, nuisance), worst = max(tables.items(), key=lambda item: item[1].nmi())
    return {"task": task, "nuisance": nuisance, "nmi": worst.nmi(), "components": worst.components()}
