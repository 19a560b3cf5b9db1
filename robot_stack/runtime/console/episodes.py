"""The routes for looking at takes, and for changing which of them count."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import encode_jpeg, fit_width
from robot_stack.core.records import Record
from robot_stack.datasets import curation, lookup, quality_check
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode import Series
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.runtime.console.library import Library, NotFoundError, Shelf

_STRIP = (0.0, 0.4, 1.0)
_THUMBNAIL_WIDTH = 200
_MOST_POINTS = 600
_MOST_COLUMNS = 16
_FOREVER = {"Cache-Control": "private, max-age=86400"}

router = APIRouter()


class Choice(Record):
    ids: list[str] = Field(min_length=1, max_length=5000)


class Retag(Choice):
    tags: dict[str, str]
    instruction: str | None = None


class Reject(Choice):
    reason: str = ""


class Undo(Record):
    change: str
    """The one that the page offered to take back."""


@router.get("/episodes")
def list_episodes(library: Shelf) -> Response:
    study = library.study
    catalogue, cells = lookup.everything(study), defaultdict(list)
    for entry in catalogue.entries:
        if entry.status != "undone":
            cells[Cell(entry.tags)].append(entry)
    return JSONResponse(  # FastAPI's own conversion would take longer than all the rest.
        {
            "sheets": [{"tags": dict(cell), "takes": _worst_first(takes)} for cell, takes in cells.items()],
            "values": study.store.known_values(),
            "problems": [str(each.error) for each in catalogue.unreadable if each.status == "kept"],
            "undo": _latest_change(study),
        }
    )


@router.get("/episodes/{episode_id}")
def show_episode(library: Shelf, episode_id: str) -> dict[str, Any]:
    """Times are seconds from the first state. Of a trial, it gives only what a rater may see."""
    episode = (entry := library.entry(episode_id)).open()
    info, states = episode.info, episode.states()
    if not len(states.stamps_ns):
        raise RobotStackError(f"{entry.name} ended before anything was recorded.")
    start_ns = int(states.stamps_ns[0])
    cameras = [name for name in episode.cameras() if name == info.camera or not info.trial]
    film = {
        "durationS": states.duration_s,
        "camera": info.camera,
        "frames": [
            {
                "camera": name,
                "timesS": ((episode.frame_stamps_ns(name) - start_ns) / NS_PER_S).round(4).tolist(),
            }
            for name in cameras
        ],
    }
    if info.trial:
        return film
    is_comparable = info.action_columns in (None, info.columns)
    return film | {
        "columns": info.columns[:_MOST_COLUMNS],
        "states": _trace(states, start_ns),
        "commands": _trace(episode.commands(), start_ns) if is_comparable else None,
        "figures": quality_check.figures(info.measurements) if info.measurements else "",
        "operator": info.operator,
    }


@router.get("/episodes/{episode_id}/frame")
def show_frame(library: Shelf, episode_id: str, camera: str, row: int) -> Response:
    episode = library.entry(episode_id).open()
    if camera not in episode.cameras() or not 0 <= row < len(episode.frame_stamps_ns(camera)):
        raise NotFoundError("The episode has no such frame.")
    return Response(episode.jpeg(camera, row), media_type="image/jpeg", headers=_FOREVER)


@router.get("/episodes/{episode_id}/strip")
def show_strip(library: Shelf, episode_id: str, camera: str) -> Response:
    """Its start, about its grasp, and its end."""
    episode = library.entry(episode_id).open()
    if camera not in episode.cameras() or not (count := len(episode.frame_stamps_ns(camera))):
        raise NotFoundError("The episode has no such camera.")
    images = episode.images(camera, [round(share * (count - 1)) for share in _STRIP])
    strip = np.hstack([fit_width(each, _THUMBNAIL_WIDTH) for each in images])
    return Response(encode_jpeg(strip), media_type="image/jpeg", headers=_FOREVER)


@router.post("/retag")
def retag(library: Shelf, order: Retag) -> dict[str, int]:
    with library.editing() as study:
        return {"changed": curation.retag(study, _chosen(library, order), order.tags, order.instruction)}


@router.post("/reject")
def reject(library: Shelf, order: Reject) -> dict[str, int]:
    with library.editing() as study:
        return {"changed": curation.reject(study, _chosen(library, order), order.reason)}


@router.post("/restore")
def restore(library: Shelf, order: Choice) -> dict[str, int]:
    with library.editing() as study:
        return {"changed": curation.restore(study, _chosen(library, order))}


@router.post("/undo")
def undo(library: Shelf, order: Undo) -> dict[str, int]:
    with library.editing() as study:
        if (latest := _latest_change(study)) is None or latest["id"] != order.change:
            raise RobotStackError("That is no longer the study's latest change, so nothing was undone.")
        return {"changed": len(curation.undo(study).episodes)}


def _chosen(library: Library, choice: Choice) -> list[CatalogueEntry]:
    return [library.entry(each) for each in dict.fromkeys(choice.ids)]


def _latest_change(study: Study) -> dict[str, Any] | None:
    return next(
        (
            {"id": each.id, "deed": each.deed, "count": len(each.episodes)}
            for each in study.log.decisions().in_force[-1:]
        ),
        None,
    )


def _worst_first(takes: Sequence[CatalogueEntry]) -> list[dict[str, Any]]:
    """Of those that count: failures, then by their flaws, then by how unusual their length is."""
    lengths = [
        each.recorded.duration_s for each in takes if each.status == "kept" and each.recorded.duration_s
    ]
    usual_s = statistics.median(lengths) if lengths else 0.0

    def rank(entry: CatalogueEntry) -> tuple[bool, bool, int, float]:
        found = entry.recorded
        oddness = abs((found.duration_s or usual_s) - usual_s)
        return entry.status != "kept", found.outcome != "failure", -len(found.flaws), -round(oddness, 1)

    return [
        {
            "id": each.id,
            "name": each.name,
            "status": each.status,
            "reason": each.reason,
            "instruction": each.instruction,
            "camera": each.camera,
            "outcome": each.recorded.outcome,
            "durationS": each.recorded.duration_s,
            "flaws": each.recorded.flaws,
        }
        for each in sorted(takes, key=rank)
    ]


def _trace(series: Series, start_ns: int) -> dict[str, Any]:
    rows = np.unique(
        np.linspace(0, len(series.stamps_ns) - 1, min(_MOST_POINTS, len(series.stamps_ns)), dtype=int)
    )
    return {
        "timesS": ((series.stamps_ns[rows] - start_ns) / NS_PER_S).round(3).tolist(),
        "values": np.nan_to_num(series.values[rows, :_MOST_COLUMNS]).T.round(4).tolist(),
    }
