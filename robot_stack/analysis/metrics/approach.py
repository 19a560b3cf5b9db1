"""The clip that raters see of a trial: its approach, at a length that is the same for every trial.

A whole trial shows its outcome, and so does its length, as a success ends early. The cut depends on the arm's
motion alone and not on the automatic score, so that raters remain a check on that score.
"""

from dataclasses import dataclass

import numpy as np

from robot_stack.analysis.metrics.path_score import ToolPath
from robot_stack.core.clock import to_ns
from robot_stack.core.types import Integers, Joints
from robot_stack.datasets.episode import EpisodeFile, Series
from robot_stack.datasets.measurements import latest_rows
from robot_stack.robot.grasp import is_closed
from robot_stack.robot.kinematics import Chain

LENGTH_S = 4
RATE_HZ = 20

_MAX_PAUSE_NS = to_ns(0.3)
"""A longer pause is shortened to this, as it would identify a policy with a slow server."""
_NEAR_M = 0.05


@dataclass(frozen=True)
class Clip:
    episode: EpisodeFile
    rows: dict[str, Integers]
    """For each camera, the row of its image in each of the clip's frames."""

    @classmethod
    def at(cls, episode: EpisodeFile, instants_ns: Integers) -> "Clip":
        """The clip with one frame for each instant."""
        stamps = {camera: episode.frame_stamps_ns(camera) for camera in shown_cameras(episode)}
        return cls(episode, {camera: latest_rows(each, instants_ns) for camera, each in stamps.items()})


def shown_cameras(episode: EpisodeFile) -> list[str]:
    return list(dict.fromkeys([episode.info.camera, *episode.info.image_slots.values()]))


def approach_clip(episode: EpisodeFile) -> Clip:
    return Clip.at(episode, approach_instants_ns(episode.info.kinematics, episode.states()))


def approach_instants_ns(arm: Chain, states: Series) -> Integers:
    """`LENGTH_S * RATE_HZ` instants from the start until the grasp, or else until the arm last moves."""
    grasp = _grasp_row(arm, states.values)
    moved = ToolPath.of(arm, states).rows
    stamps_ns = states.stamps_ns[moved if grasp is None else np.append(moved[moved < grasp], grasp)]
    played_ns = np.append(0, np.minimum(np.diff(stamps_ns), _MAX_PAUSE_NS).cumsum())
    frames_ns = np.linspace(0, played_ns[-1], LENGTH_S * RATE_HZ)
    since_start_ns = np.interp(frames_ns, played_ns, stamps_ns - stamps_ns[0])
    return np.asarray(stamps_ns[0] + since_start_ns.astype(np.int64))


def _grasp_row(arm: Chain, states: Joints) -> int | None:
    """Where the gripper first starts to close, unless that is at its start or far above a later closing."""
    path, closed = arm.tool_path(states), is_closed(states[:, 6])
    has_left = np.linalg.norm(path - path[0], axis=1) > _NEAR_M
    rows = np.flatnonzero(closed & ~np.append(False, closed[:-1]) & has_left)
    heights_m = path[rows, 2]
    return int(rows[heights_m < heights_m.min() + _NEAR_M][0]) if len(rows) else None
