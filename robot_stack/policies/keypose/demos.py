"""Reads from a demo where it grasps and where it releases, and refuses demos that do not suit the policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.core.images import fit_image
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Floats, Image, Joints, Mask
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.steps import active_steps, align, common_slots
from robot_stack.policies.keypose.config import IMAGE_SHAPE
from robot_stack.policies.keypose.motion import Trajectory
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.grasp import CLOSING_M

_RETREAT_S = 1.0
"""How much of a demo is kept after its release. The way home would look like the start of the next one."""
_SAME_HEIGHT_M = 0.02
_OTHER_POLICIES = "Train another kind of policy, such as --policy small or LeRobot's ACT."
_OTHER_HEIGHT = f"grasp or release over 2 cm higher or lower than the usual demo. {_OTHER_POLICIES}"


@dataclass(frozen=True)
class Demo:
    episode: EpisodeFile
    image: Image
    """The first frame. In a later one, the arm would give away where it is going."""
    calibration: Calibration
    trajectory: Trajectory

    @property
    def keyposes(self) -> Floats:
        return self.trajectory.keyposes(self.episode.info.kinematics)


class _UnsuitableError(Exception):
    """Its message completes "3 demos ..."."""


def scene_slot(episodes: Sequence[EpisodeFile]) -> str:
    """The first image slot that a fixed camera fills in every demo."""
    for slot in common_slots(episodes):
        if not any(each.info.image_slots[slot] in each.info.wrist_cameras for each in episodes):
            return slot
    raise InputError(
        f"The keypose policy needs a fixed camera, and these are on the wrist. {_OTHER_POLICIES}"
    )


def read_demos(episodes: Sequence[EpisodeFile], slot: str, rate_hz: float, listener: Listener) -> list[Demo]:
    """Leaves out the demos that do not suit the policy, with a warning. It raises if those are the most."""
    demos, unsuitable = [], []
    for episode in episodes:
        try:
            demos.append(_read(episode, slot, rate_hz))
        except _UnsuitableError as error:
            unsuitable.append((str(error), episode.info.id))
    if len({demo.episode.info.kinematics.name for demo in demos}) > 1:
        raise InputError("These demos are from different models of the arm; reject those of all but one.")
    is_usual = _at_the_usual_heights(demos)
    unsuitable += [(_OTHER_HEIGHT, each.episode.info.id) for each in compress(demos, ~is_usual)]
    demos = list(compress(demos, is_usual))
    reasons = [
        f"{len(found)} of {len(episodes)} demos, such as {found[0][1]}, {reason}"
        for reason, found in group_by(unsuitable, lambda each: each[0]).items()
    ]
    if 2 * len(demos) <= len(episodes):
        raise InputError("The keypose policy does not suit this study: " + " And ".join(reasons))
    for reason in reasons:
        listener(Progress(0, 0, f"Left out: {reason}", is_record=True))
    return demos


def _read(episode: EpisodeFile, slot: str, rate_hz: float) -> Demo:
    info, camera = episode.info, episode.info.image_slots[slot]
    if info.correction:
        raise _UnsuitableError("are corrections, which begin in the middle of the task.")
    steps = align(episode, rate_hz, {slot: camera})
    grasp, release = _grasp_and_release(steps.actions[:, info.joints.grippers[0]])
    if camera not in info.calibration:
        raise _UnsuitableError(
            "were recorded with a camera that had no calibration. "
            "Run `robot-stack calibrate hand-eye CAMERA`, and record them again."
        )
    start = min(active_steps(steps.states, steps.actions, rate_hz, info.joints).start, grasp)
    rows = slice(start, release + round(_RETREAT_S * rate_hz) + 1)
    trajectory = Trajectory(steps.states[rows], steps.actions[rows], grasp - start, release - start)
    image = fit_image(steps.images_at(start)[slot], IMAGE_SHAPE, "stretch")
    return Demo(episode, image, info.calibration[camera], trajectory)


def _grasp_and_release(widths_m: Joints) -> tuple[int, int]:
    """The rows at which the gripper's command falls below half of its range, and rises above it again."""
    opened = int(np.argmax(widths_m > widths_m.mean()))  # A leader's gripper may begin closed.
    is_closed = widths_m[opened:] < (widths_m[opened:].min() + widths_m.max()) / 2
    changes = opened + 1 + np.flatnonzero(np.diff(is_closed))
    if np.ptp(widths_m) < CLOSING_M or len(changes) not in (2, 3):  # It may close again once it is empty.
        raise _UnsuitableError(f"do not grasp once and then release once. {_OTHER_POLICIES}")
    return int(changes[0]), int(changes[1])


def _at_the_usual_heights(demos: Sequence[Demo]) -> Mask:
    """Any demo may be warped to any place, so one that releases on the table must not meet a box."""
    heights_m = np.array([demo.keyposes[:, 2] for demo in demos]).reshape(-1, 2)
    usual_m = np.quantile(heights_m, 0.5, axis=0, method="lower") if demos else 0
    return np.asarray((np.abs(heights_m - usual_m) <= _SAME_HEIGHT_M).all(axis=1))
