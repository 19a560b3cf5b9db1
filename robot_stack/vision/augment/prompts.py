"""Chooses the points that prompt SAM 2 in a demo's first frame: the user's clicks, or the grasp point."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_stack.core.errors import InputError, check_choice
from robot_stack.core.types import Floats
from robot_stack.datasets import lookup
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.robot.grasp import grasp_row
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.projection import project

Pixel = tuple[float, float]

_CLICK = re.compile(r"(?:(.+)@)?\s*(?:(\w+):)?\s*(\d{1,5}(?:\.\d{1,9})?)\s*,\s*(\d{1,5}(?:\.\d{1,9})?)\s*")


@dataclass(frozen=True)
class Clicks:
    each: Sequence[tuple[frozenset[str] | None, str | None, Pixel]] = ()
    """Each click's demo ids (None for all demos), its image slot (None for the first) and its pixel."""

    @classmethod
    def parse(cls, store: EpisodeStore, texts: Sequence[str], flag: str) -> "Clicks":
        clicks, catalogue = [], store.catalogue()
        slots = dict.fromkeys(slot for entry in store.kept() for slot in store.image_slots(entry))
        for text in texts:
            if not (found := _CLICK.fullmatch(text[:1000])):
                raise InputError(
                    f"{flag} {text!r:.80} is no click; give [DEMOS@][IMAGE:]U,V, as in 3@120,88."
                )
            demos, slot, u, v = found.groups()
            if slot:
                check_choice(flag, "image", slot, slots)
            ids = frozenset(each.id for each in lookup.choose(catalogue, [demos])) if demos else None
            clicks.append((ids, slot, (float(u), float(v))))
        return cls(clicks)

    def on(self, demo: EpisodeFile, camera: str) -> tuple[Pixel, ...]:
        info = demo.info
        return tuple(
            pixel
            for ids, slot, pixel in self.each
            if (ids is None or info.id in ids)
            and (info.image_slots.get(slot) if slot else info.camera) == camera
        )


def click_flag(demo: EpisodeFile, camera: str) -> str:
    """How to click in this camera's image, for an error message."""
    slot = next(slot for slot, each in demo.info.image_slots.items() if each == camera)
    return "--click DEMOS@U,V" if camera == demo.info.camera else f"--click DEMOS@{slot}:U,V"


def grasp_point_m(demo: EpisodeFile) -> Floats | None:
    """Where the gripper first closes, and so where the object stood. It needs the PIPER's kinematics."""
    if not demo.info.robot.startswith("piper") or demo.info.columns != PIPER_JOINTS.names:
        return None
    states = demo.states().values
    row = grasp_row(states[:, PIPER_JOINTS.grippers[0]])
    return None if row is None else np.asarray(demo.info.kinematics.tool_path(states[[row]])[0])


def seen_at(demo: EpisodeFile, camera: str, point_m: Floats | None) -> tuple[Pixel, float] | None:
    """The point's pixel in a fixed camera and the pixels a metre there, or None if it is not in view."""
    calibration = demo.info.calibration.get(camera)
    if calibration is None or point_m is None:
        return None
    ((u, v),), (distance_m,) = project(calibration, point_m[None])
    if distance_m <= 0 or not (0 <= u < calibration.width and 0 <= v < calibration.height):
        return None
    return (round(float(u), 1), round(float(v), 1)), float(calibration.fx / distance_m)
