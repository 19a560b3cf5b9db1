"""Chooses the points that prompt SAM 2 in a demo's first frame: the user's clicks, or the grasp point."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats
from robot_stack.datasets import lookup
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.robot.grasp import grasp_row
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.kinematics import tool_path
from robot_stack.robot.projection import project

Pixel = tuple[float, float]

_CLICK = re.compile(r"(?:(.+)@)?\s*(\d{1,5}(?:\.\d{1,9})?)\s*,\s*(\d{1,5}(?:\.\d{1,9})?)\s*")


@dataclass(frozen=True)
class Clicks:
    each: Sequence[tuple[frozenset[str] | None, Pixel]] = ()
    """Each click's demo ids, or None for all demos, and its pixel."""

    @classmethod
    def parse(cls, store: EpisodeStore, texts: Sequence[str], flag: str) -> "Clicks":
        clicks, catalogue = [], store.catalogue()
        for text in texts:
            if not (found := _CLICK.fullmatch(text[:1000])):
                raise InputError(f"{flag} {text!r:.80} is no click; give U,V or DEMOS@U,V, as in 3@120,88.")
            ids = frozenset(each.id for each in lookup.choose(catalogue, [found[1]])) if found[1] else None
            clicks.append((ids, (float(found[2]), float(found[3]))))
        return cls(clicks)

    def on(self, demo: EpisodeFile) -> tuple[Pixel, ...]:
        return tuple(pixel for ids, pixel in self.each if ids is None or demo.info.id in ids)


def grasp_point_m(demo: EpisodeFile) -> Floats | None:
    """Where the gripper first closes, and so where the object stood. It needs the PIPER's kinematics."""
    if not demo.info.robot.startswith("piper") or demo.info.columns != PIPER_JOINTS.names:
        return None
    states = demo.states().values
    row = grasp_row(states[:, PIPER_JOINTS.grippers[0]])
    return None if row is None else np.asarray(tool_path(states[[row]])[0])


def seen_at(demo: EpisodeFile, point_m: Floats | None) -> tuple[Pixel, float] | None:
    """The point's pixel in the demo's camera and the pixels a metre there, or None if it is not in view."""
    calibration = demo.info.calibration.get(demo.info.camera)
    if calibration is None or point_m is None:
        return None
    ((u, v),), (distance_m,) = project(calibration, point_m[None])
    if distance_m <= 0 or not (0 <= u < calibration.width and 0 <= v < calibration.height):
        return None
    return (round(float(u), 1), round(float(v), 1)), float(calibration.fx / distance_m)
