"""Factors that nobody planned but a policy could use, such as the session, operator or start pose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robot_stack.core.types import Floats, Integers
from robot_stack.datasets.index import EpisodeSummary
from robot_stack.design.columns import Column
from robot_stack.robot.joints import PIPER_JOINTS

ORDER = "order of collection"
SESSION = "sitting"  # The released name of a session, in JSON.
OPERATOR = "operator"
START = "start pose"
OBJECTS = "objects on the table"

_QUARTERS = ("first", "second", "third", "last")
_SAME_POSE_RAD = 0.02
_RAD_A_METRE_OF_GRIP = 10
_MOST_POSES = 16
_DEMOS_A_POSE = 4


@dataclass(frozen=True)
class UnplannedFactor:
    name: str
    column: Column
    rows: Integers
    """The demos for which the factor's value is known."""


def of_entries(demos: Sequence[EpisodeSummary], task_values: int) -> list[UnplannedFactor]:
    """The unplanned factors of these demos. Imported demos have no known order or session."""
    ours = sorted(
        (row for row, demo in enumerate(demos) if demo.source is None), key=lambda row: demos[row].unix_ns
    )
    numbers = session_numbers(demos)
    labels: dict[str, Mapping[int, str]] = {
        ORDER: {row: _QUARTERS[4 * place // len(ours)] for place, row in enumerate(ours)},
        SESSION: {row: str(numbers[row]) for row in ours},
        OPERATOR: {row: demo.operator for row, demo in enumerate(demos) if demo.operator != "unknown"},
        START: _start_poses(demos, 2 * task_values),
        OBJECTS: {row: ", ".join(demo.objects) for row, demo in enumerate(demos) if demo.objects},
    }
    return [
        UnplannedFactor(name, Column.of(list(known.values())), np.array(list(known), np.int64))
        for name, known in labels.items()
        if known
    ]


def session_numbers(demos: Sequence[EpisodeSummary]) -> list[int]:
    """Each demo's session, numbered from 1 in order of time."""
    by_time = dict.fromkeys(demo.session for demo in sorted(demos, key=lambda demo: demo.unix_ns))
    numbers = {session: number for number, session in enumerate(by_time, 1)}
    return [numbers[demo.session] for demo in demos]


def _start_poses(demos: Sequence[EpisodeSummary], most: int) -> dict[int, str]:
    """Clusters the start poses by splitting the widest cluster, until all are narrow or there are `most`."""
    width = max((len(demo.start) for demo in demos), default=0)
    rows = [row for row, demo in enumerate(demos) if len(demo.start) == width > 0 and not demo.correction]
    if not rows:
        return {}
    poses = np.array([demos[row].start for row in rows])
    for pose, row in zip(poses, rows, strict=True):
        if demos[row].robot.startswith("piper"):  # Only a PIPER's gripper is known to be in metres.
            pose[PIPER_JOINTS.grippers] *= _RAD_A_METRE_OF_GRIP
    clusters = [np.arange(len(rows))]
    while len(clusters) < min(most, _MOST_POSES, len(rows) // _DEMOS_A_POSE):
        spreads = [
            poses[each].var(axis=0).sum() * len(each) * (np.ptp(poses[each], axis=0).max() > _SAME_POSE_RAD)
            for each in clusters
        ]
        if not max(spreads):
            break
        widest = clusters.pop(int(np.argmax(spreads)))
        side = _halves(poses[widest])
        clusters += [widest[side], widest[~side]]
    return {rows[member]: str(number) for number, each in enumerate(clusters, 1) for member in each}


def _halves(poses: Floats) -> NDArray[np.bool_]:
    """Splits the poses in two along their first principal component."""
    centred = poses - poses.mean(axis=0)
    along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    ordered, sizes = np.sort(along), np.arange(1, len(along))
    between = ordered.cumsum()[:-1] ** 2 / (sizes * sizes[::-1])
    return np.asarray(along <= ordered[between.argmax()])
