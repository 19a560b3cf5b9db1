"""The routes for marking and scoring trials. None reveals a trial's policy or outcome."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from robot_stack.analysis.metrics import marks, rating
from robot_stack.analysis.metrics.shortcut_score import USUAL_HEIGHT_M
from robot_stack.analysis.metrics.trials import TrialEpisode, ratings
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.records import Record
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.runtime.console.spots import outlines
from robot_stack.runtime.console.study_access import InjectedStudy, NotFoundError, StudyAccess

router = APIRouter()


class ScoreRequest(Record):
    rater: str
    answer: str


class MarksRequest(Record):
    camera: str
    pixels: dict[str, marks.Point] = Field(min_length=1, max_length=64)
    height_m: float = Field(default=USUAL_HEIGHT_M, ge=-1, le=1)


@router.get("/scenes")
def list_scenes(access: InjectedStudy) -> list[dict[str, Any]]:
    """Lists one trial for each scene: the one that was marked last, or else the first."""
    study = access.study
    trials = {each.id: each for each in study.store.kept(study.paths.trials) if each.recorded.objects}
    scenes: dict[Slot, tuple[CatalogueEntry, log.Marked | None]] = {}
    for entry in trials.values():
        scenes.setdefault(Slot(Cell(entry.tags), entry.index), (entry, None))
    for change in study.log.decisions().in_force:
        if isinstance(change, log.Marked) and (marked := trials.get(change.episodes[0])):
            scenes[Slot(Cell(marked.tags), marked.index)] = marked, change
    return [
        {
            "id": entry.id,
            "tags": entry.tags,
            "round": entry.index + 1,
            "marks": mark and {"camera": mark.camera, "pixels": mark.pixels},
        }
        for entry, mark in scenes.values()
    ]


@router.get("/trials/{episode_id}/views")
def show_views(access: InjectedStudy, episode_id: str) -> list[dict[str, Any]]:
    """Lists a trial's calibrated cameras with their outlines, starting with the policy's camera."""
    trial = _trial(access, episode_id)
    info = trial.episode.info
    return [
        {
            "camera": name,
            "width": each.width,
            "height": each.height,
            "spots": outlines(marks.scene_of(trial.episode), each, trial.floor_m),
        }
        for name, each in sorted(info.calibration.items(), key=lambda item: item[0] != info.camera)
    ]


@router.post("/trials/{episode_id}/marks")
def mark(access: InjectedStudy, episode_id: str, body: MarksRequest) -> dict[str, Any]:
    with access.editing() as study:
        trial = _trial(access, episode_id)
        marked = marks.mark(trial.episode, body.camera, body.pixels, body.height_m + trial.floor_m)
        study.log.append(marked)
    return {
        "change": marked.id,
        "offsetsM": marks.offsets_m(marks.scene_of(trial.episode), marked),
        "cautions": marks.cautions(marks.scene_of(trial.episode), marked),
    }


@router.get("/scoring")
def list_unscored(access: InjectedStudy, rater: str) -> dict[str, Any]:
    study = access.study
    rater = rating.check_rater(study, rater)
    return {
        "rater": rater,
        "rubric": list(rating.RUBRIC.items()),
        "scored": sum(rater in each for each in ratings(study).values()),
        "due": [
            {
                "id": each.episode.info.id,
                "instruction": each.episode.info.instruction,
                "decoy": rating.decoy_of(study, each) or None,
            }
            for each in rating.queue(study, rater)
        ],
    }


@router.post("/trials/{episode_id}/score")
def score(access: InjectedStudy, episode_id: str, body: ScoreRequest) -> dict[str, str]:
    if (given := rating.parse_score(body.answer)) is None:
        raise InputError(f"{body.answer!a:.40} is not a score; give 0, 0.5, 1 or n.")
    with access.editing() as study:
        trial, rater = _trial(access, episode_id), rating.check_rater(study, body.rater)
        if rater in ratings(study).get(episode_id, {}):
            raise RobotStackError(f"{rater} has scored this trial already; reload the page.")
        return {"change": rating.record(study, rater, [(trial, given)])}


def _trial(access: StudyAccess, episode_id: str) -> TrialEpisode:
    if (entry := access.entry(episode_id)).recorded.policy is None:
        raise NotFoundError(f"{entry.name} is a demo, not a trial.")
    return TrialEpisode.of(entry.open())
