"""The routes of the Review screen, which show, retag, reject and restore episodes."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import RobotStackError
from robot_stack.core.grouping import group_by
from robot_stack.core.images import encode_jpeg, fit_width
from robot_stack.core.records import Record
from robot_stack.datasets import curation, log, lookup, quality_check
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode import Series
from robot_stack.datasets.measurements import latest_rows
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.runtime.console.study_access import InjectedStudy, NotFoundError, StudyAccess

_THUMBNAIL_TIMES = (0.0, 0.4, 1.0)
_THUMBNAIL_WIDTH = 200
_MAX_POINTS = 600
_MAX_COLUMNS = 16
_CACHE_HEADERS = {"Cache-Control": "private, max-age=86400"}

router = APIRouter()


class Selection(Record):
    ids: list[str] = Field(min_length=1, max_length=5000)


class RetagRequest(Selection):
    tags: dict[str, str]
    instruction: str | None = None


class RejectRequest(Selection):
    reason: str = ""


class UndoRequest(Record):
    change: str
    """The id of the change to undo."""


@router.get("/episodes")
def list_episodes(access: InjectedStudy) -> Response:
    version, study = access.version(), access.study
    catalogue = lookup.demos_and_set_aside(study)
    cells = group_by(catalogue.entries, lambda entry: Cell(entry.tags))
    return JSONResponse(  # Skips FastAPI's encoder, which is slow for long lists.
        {
            "version": version,
            "cells": [
                {
                    "tags": dict(cell),
                    "isHeldOut": study.store.is_held_out(cell),
                    "episodes": _worst_first(each),
                }
                for cell, each in cells.items()
            ],
            "values": study.store.known_values(),
            "problems": [str(each.error) for each in catalogue.unreadable if each.status == "kept"],
            "undo": _latest_change(study, catalogue.entries),
        }
    )


@router.get("/episodes/{episode_id}")
def show_episode(access: InjectedStudy, episode_id: str) -> dict[str, Any]:
    """Returns an episode's frame times and joint traces, in seconds from its first state."""
    episode = (entry := access.entry(episode_id)).open()
    info, states = episode.info, episode.states()
    if info.trial:
        raise NotFoundError("That is a trial, whose length would tell a rater its outcome; see the report.")
    if not len(states.stamps_ns):
        raise RobotStackError(f"{entry.name} ended before anything was recorded.")
    start_ns = int(states.stamps_ns[0])
    is_comparable = info.action_columns in (None, info.columns)
    return {
        "durationS": states.duration_s,
        "camera": info.camera,
        "frames": [
            {
                "camera": name,
                "timesS": ((episode.frame_stamps_ns(name) - start_ns) / NS_PER_S).round(4).tolist(),
            }
            for name in episode.cameras()
        ],
        "columns": info.columns[:_MAX_COLUMNS],
        "states": _trace(states, start_ns),
        "commands": _trace(episode.commands(), start_ns) if is_comparable else None,
        "measurements": quality_check.figures(info.measurements) if info.measurements else "",
        "operator": info.operator,
    }


@router.get("/episodes/{episode_id}/frame")
def show_frame(access: InjectedStudy, episode_id: str, camera: str, row: int) -> Response:
    episode = access.entry(episode_id).open()
    if camera not in episode.cameras() or not 0 <= row < len(episode.frame_stamps_ns(camera)):
        raise NotFoundError("The episode has no such frame.")
    return Response(episode.jpeg(camera, row), media_type="image/jpeg", headers=_CACHE_HEADERS)


@router.get("/episodes/{episode_id}/thumbnails")
def show_thumbnails(access: InjectedStudy, episode_id: str, camera: str) -> Response:
    """Returns one JPEG with three frames side by side: the start, about the grasp, and the end."""
    episode = access.entry(episode_id).open()
    if camera not in episode.cameras() or not len(stamps := episode.frame_stamps_ns(camera)):
        raise NotFoundError("The episode has no such camera.")
    first, last = latest_rows(stamps, np.array(episode.span_ns or stamps[[0, -1]])).clip(0).tolist()
    images = episode.images(camera, [first + round(share * (last - first)) for share in _THUMBNAIL_TIMES])
    strip = np.hstack([fit_width(each, _THUMBNAIL_WIDTH) for each in images])
    return Response(encode_jpeg(strip), media_type="image/jpeg", headers=_CACHE_HEADERS)


@router.post("/retag")
def retag(access: InjectedStudy, body: RetagRequest) -> dict[str, int]:
    with access.editing() as study:
        changed = curation.retag(study, _selected(access, body), body.tags, body.instruction)
        return {"changed": changed, "heldOut": study.store.count_held_out(set(body.ids))[0]}


@router.post("/reject")
def reject(access: InjectedStudy, body: RejectRequest) -> dict[str, int]:
    with access.editing() as study:
        return {"changed": curation.reject(study, _selected(access, body), body.reason)}


@router.post("/restore")
def restore(access: InjectedStudy, body: Selection) -> dict[str, int]:
    with access.editing() as study:
        changed = curation.restore(study, _selected(access, body))
        return {"changed": changed, "heldOut": study.store.count_held_out(set(body.ids))[0]}


@router.post("/undo")
def undo(access: InjectedStudy, body: UndoRequest) -> dict[str, int]:
    with access.editing() as study:
        return {"changed": len(curation.undo_named(study, body.change).episodes)}


def _selected(access: StudyAccess, selection: Selection) -> list[CatalogueEntry]:
    return [access.entry(each) for each in dict.fromkeys(selection.ids)]


def _latest_change(study: Study, listed: Sequence[CatalogueEntry]) -> dict[str, Any] | None:
    """Review undoes only what it can do itself, and only if the episodes are there to show the effect."""
    if (change := study.log.decisions().latest_edit) is None:
        return None
    changed = set(change.episodes)
    names = [entry.name for entry in listed if entry.id in changed]
    is_reviewable = isinstance(change, log.Retagged | log.Rejected | log.Restored)
    subject = names[0] if len(names) == len(changed) == 1 else None
    if isinstance(change, log.Renamed):
        subject = f"{change.old} to {change.new}"
    return {
        "id": change.id,
        "action": change.noun,
        "count": len(changed),
        "subject": subject,
        "isOffered": is_reviewable and len(names) >= len(changed),
    }


def _worst_first(entries: Sequence[CatalogueEntry]) -> list[dict[str, Any]]:
    """Lists kept episodes first: failures, then those with most flaws, then the most unusual lengths."""
    lengths = [each.duration_s for each in entries if each.status == "kept" and each.duration_s]
    median_s = statistics.median(lengths) if lengths else 0.0

    def rank(entry: CatalogueEntry) -> tuple[bool, bool, int, float]:
        found = entry.recorded
        deviation_s = abs((entry.duration_s or median_s) - median_s)
        return entry.status != "kept", found.outcome != "failure", -len(entry.flaws), -round(deviation_s, 1)

    return [
        {
            "id": each.id,
            "name": each.name,
            "status": each.status,
            "reason": each.reason,
            "instruction": each.instruction,
            "camera": each.camera,
            "outcome": each.recorded.outcome,
            "durationS": each.duration_s,
            "flaws": each.flaws,
            "trim": each.span and f"{each.span.start_ns}-{each.span.end_ns}",
        }
        for each in sorted(entries, key=rank)
    ]


def _trace(series: Series, start_ns: int) -> dict[str, Any]:
    rows = np.unique(
        np.linspace(0, len(series.stamps_ns) - 1, min(_MAX_POINTS, len(series.stamps_ns)), dtype=int)
    )
    return {
        "timesS": ((series.stamps_ns[rows] - start_ns) / NS_PER_S).round(3).tolist(),
        "values": np.nan_to_num(series.values[rows, :_MAX_COLUMNS]).T.round(4).tolist(),
    }
