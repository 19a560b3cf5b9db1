"""The routes for marking trials. None reveals a trial's policy or outcome."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from robot_stack.analysis.metrics import attempts, marks
from robot_stack.analysis.metrics.shortcut_score import USUAL_HEIGHT_M
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.core.grouping import group_by
from robot_stack.core.records import Record
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.runtime.console.spots import outlines
from robot_stack.runtime.console.study_access import InjectedStudy, NotFoundError, StudyAccess

router = APIRouter()


class MarksRequest(Record):
    camera: str
    pixels: dict[str, marks.Point] = Field(min_length=1, max_length=64)
    height_m: float = Field(default=USUAL_HEIGHT_M, ge=-1, le=1)


@router.get("/scenes")
def list_scenes(access: InjectedStudy) -> list[dict[str, Any]]:
    """Lists one trial for each scene: the one that was marked last, or else the first."""
    study = access.study
    trials = [each for each in study.store.kept(study.paths.trials) if each.recorded.objects]
    slots = {each.id: Slot(Cell(each.tags), each.index) for each in trials}
    latest = {slots[mark.episodes[0]]: mark for mark in attempts.marks_of(study, slots)}
    return [
        {
            "id": latest[slot].episodes[0] if slot in latest else entries[0].id,
            "tags": entries[0].tags,
            "round": slot.index + 1,
            "trials": len(entries),
            "change": latest[slot].id if slot in latest else None,
        }
        for slot, entries in group_by(trials, lambda each: slots[each.id]).items()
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


@router.get("/trials/{episode_id}/marks")
def show_marks(access: InjectedStudy, episode_id: str) -> dict[str, Any] | None:
    """Returns the trial's latest marks and their effect. The page shows saved marks only from this."""
    study, trial = access.study, _trial(access, episode_id)
    if not (found := attempts.marks_of(study, [episode_id])):
        return None
    marked, scene = found[-1], marks.scene_of(trial.episode)
    return {
        "change": marked.id,
        "camera": marked.camera,
        "pixels": marked.pixels,
        "heightM": marked.height_m - trial.floor_m,
        "offsetsM": marks.offsets_m(scene, marked),
        "cautions": marks.cautions(scene, marked),
        "scores": attempts.score_changes(study, trial),
    }


@router.post("/trials/{episode_id}/marks")
def mark(access: InjectedStudy, episode_id: str, body: MarksRequest) -> dict[str, str]:
    with access.editing() as study:
        trial = _trial(access, episode_id)
        marked = marks.mark(trial.episode, body.camera, body.pixels, body.height_m + trial.floor_m)
        study.log.append(marked)
    return {"change": marked.id}


def _trial(access: StudyAccess, episode_id: str) -> TrialEpisode:
    if (entry := access.entry(episode_id)).recorded.policy is None:
        raise NotFoundError(f"{entry.name} is a demo, not a trial.")
    return TrialEpisode.of(entry.open())
