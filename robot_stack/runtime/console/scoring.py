"""The routes of the Score screen. They know a trial by its code, and reveal no id, policy or outcome."""

import functools
from typing import Any

from fastapi import APIRouter, Response

from robot_stack.analysis.metrics import approach, rating
from robot_stack.analysis.metrics.trials import TrialEpisode, ratings
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.records import Record
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.runtime.console.study_access import InjectedStudy, NotFoundError, StudyAccess

router = APIRouter()


class ScoreRequest(Record):
    rater: str
    answer: str


@router.get("/scoring")
def list_unscored(access: InjectedStudy, rater: str) -> dict[str, Any]:
    study = access.study
    rater = rating.check_rater(study, rater)
    return {
        "rater": rater,
        "rubric": list(rating.RUBRIC.items()),
        "scored": sum(rater in each for each in ratings(study).values()),
        "last": _last_change(study, rater),
        "due": [
            {
                "code": rating.code_of(each.id),
                "instruction": each.episode.info.instruction,
                "decoy": rating.decoy_of(study, each) or None,
            }
            for each in rating.queue(study, rater)
        ],
    }


@router.get("/scoring/{code}")
def show_clip(access: InjectedStudy, code: str) -> dict[str, Any]:
    clip = _clip(access, code)
    return {
        "durationS": approach.LENGTH_S,
        "camera": clip.episode.info.camera,
        "frames": [
            {"camera": name, "timesS": [number / approach.RATE_HZ for number in range(len(rows))]}
            for name, rows in clip.rows.items()
        ],
    }


@router.get("/scoring/{code}/frame")
def show_clip_frame(access: InjectedStudy, code: str, camera: str, row: int) -> Response:
    """`row` counts the clip's frames, and not the episode's."""
    clip = _clip(access, code)
    if not 0 <= row < len(clip.rows.get(camera, ())):
        raise NotFoundError("The clip has no such frame.")
    return Response(clip.episode.jpeg(camera, int(clip.rows[camera][row])), media_type="image/jpeg")


@router.post("/scoring/{code}")
def score(access: InjectedStudy, code: str, body: ScoreRequest) -> dict[str, str] | None:
    if (given := rating.parse_score(body.answer)) is None:
        raise InputError(f"{body.answer!a:.40} is not a score; give 0, 0.5, 1 or n.")
    with access.editing() as study:
        trial, rater = TrialEpisode.of(_episode(study, code)), rating.check_rater(study, body.rater)
        if rater in ratings(study).get(trial.id, {}):
            raise RobotStackError(f"{rater} has scored this trial already; reload the page.")
        rating.record(study, rater, [(trial, given)])
        return _last_change(study, rater)


def _last_change(study: Study, rater: str) -> dict[str, str] | None:
    if (change := rating.latest_of(study, rater)) is None:
        return None
    if len(change.scores) > 1:
        return {"change": change.id, "what": f"your sheet of {len(change.scores)} scores"}
    answer = "n" if change.scores[0] is None else f"{change.scores[0]:g}"
    return {"change": change.id, "what": f"the last score, {answer}"}


def _episode(study: Study, code: str) -> EpisodeFile:
    for entry in study.store.kept(study.paths.trials):
        if rating.code_of(entry.id) == code:
            return entry.open()
    raise NotFoundError(f"The study has no trial {code!a:.40}; reload the page.")


@functools.lru_cache(maxsize=16)
def _clip(access: StudyAccess, code: str) -> approach.Clip:
    return approach.approach_clip(_episode(access.study, code))
