"""Marks: the pixels at which a person saw the objects in a trial, and the table positions that they give."""

import math
from collections.abc import Mapping

import numpy as np

from robot_stack.analysis.metrics.shortcut_score import PLATE
from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets import log
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.design.scene import Scene
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.projection import project, rays

Point = tuple[float, float]

_REACH_M = 0.8
_MIN_SEPARATION_M = 0.015


def scene_of(trial: EpisodeFile) -> Scene:
    if trial.info.scene is None:
        raise InputError(
            f"{trial.path.name} has no objects to mark. Its task has no scene, so its shortcut score comes "
            "from the demos' paths; see `robot-stack report`."
        )
    return trial.info.scene


def calibration_of(trial: EpisodeFile, camera: str) -> Calibration:
    check_choice(trial.path.name, "camera", camera, trial.cameras())
    if camera not in trial.info.calibration:
        raise InputError(
            f"The camera {camera} was not calibrated when {trial.path.name} was run, so its score uses the "
            "planned spots; choose another camera, or run `calibrate hand-eye` before further trials."
        )
    return trial.info.calibration[camera]


def mark(trial: EpisodeFile, camera: str, pixels: Mapping[str, Point], height_m: float) -> log.Marked:
    """Converts pixels of the trial's first frame to points on the plane `height_m` above the arm's base."""
    names, calibration = [*scene_of(trial).objects, PLATE], calibration_of(trial, camera)
    places: dict[str, Point] = {}
    for name, (u, v) in pixels.items():
        check_choice(trial.path.name, "object", name, names)
        if not (0 <= u < calibration.width and 0 <= v < calibration.height):
            size = f"{calibration.width} by {calibration.height}"
            raise InputError(f"The mark of {name} is outside the image, which has {size} pixels; move it.")
        if (place := _on_plane(calibration, (u, v), height_m)) is None:
            raise InputError(
                f"The mark of {name} is not on the table within the arm's reach; "
                "move it, or correct the height."
            )
        for other, taken in places.items():
            if math.dist(place, taken) < _MIN_SEPARATION_M:
                raise InputError(f"The marks of {name} and {other} are in one place; move one of them.")
        places[name] = place
    return log.Marked(
        episodes=(trial.info.id,), camera=camera, pixels=dict(pixels), places_m=places, height_m=height_m
    )


def offsets_m(scene: Scene, marked: log.Marked) -> dict[str, float]:
    """The distance from each marked position to the object's planned spot."""
    return {name: math.dist(place, _spots(scene)[name]) for name, place in marked.places_m.items()}


def cautions(scene: Scene, marked: log.Marked) -> list[str]:
    """Warns of each mark that is nearest to another object's spot, as the two may have been mixed up."""
    spots = _spots(scene)
    nearest = {
        name: min(spots, key=lambda each: math.dist(place, spots[each]))
        for name, place in marked.places_m.items()
    }
    return [f"{name} is nearest to the spot of {other}." for name, other in nearest.items() if other != name]


def pixel_of(calibration: Calibration, point_m: tuple[float, float, float]) -> Point:
    ((u, v),), _ = project(calibration, np.array([point_m]))
    return float(u), float(v)


def _spots(scene: Scene) -> dict[str, Point]:
    return {name: (place.x_m, place.y_m) for name, place in {PLATE: scene.plate, **scene.objects}.items()}


def _on_plane(calibration: Calibration, pixel: Point, height_m: float) -> Point | None:
    frame = np.array(calibration.camera_to_base)
    ray, origin = frame[:3, :3] @ rays(calibration, np.array(pixel, np.float64))[0], frame[:3, 3]
    if (height_m - origin[2]) * ray[2] <= 0:
        return None
    x, y, _ = origin + ray * (height_m - origin[2]) / ray[2]
    return (float(x), float(y)) if np.hypot(x, y) <= _REACH_M else None
