"""What the gripper's path says of a trial: which object it went for, how near it came, and how directly."""

import numpy as np

from robot_stack.analysis.metrics.rows import DID_NOTHING, THIRD, Attempt
from robot_stack.core.clock import to_ns
from robot_stack.core.types import Floats, Joints
from robot_stack.datasets.episode import Series
from robot_stack.datasets.measurements import latest_rows
from robot_stack.design.scene import PLATE_RADIUS_M, Scene
from robot_stack.robot.grasp import CLOSING_M, is_closed
from robot_stack.robot.kinematics import Chain

PLATE = "plate"
USUAL_HEIGHT_M = 0.02
"""Of a small object's middle, above the table."""

_PATH_STEP_NS = to_ns(0.1)
"""At the arm's own rate, the noise of its encoders would add to the path."""
_NEAR_M = 0.1
"""Further than this from the line between the two objects, the gripper is attempting neither."""
_ON_OBJECT_M = 0.03


def attempt(arm: Chain, states: Joints, scene: Scene, decoy: str | None, floor_m: float = 0) -> Attempt:
    """Scores where the gripper commits itself: by the third of the line from target to decoy that it is in.

    That is where it first closes near the line or on a third object. If it never does, it is where it comes
    nearest to the line. The objects stand `floor_m` above the arm's base.
    """
    start, end = (_position(scene, name) for name in (scene.target, decoy or scene.target))
    line, path = end - start, arm.tool_path(states) - (0, 0, floor_m)
    shares = np.clip((path - start) @ line / max(float(line @ line), 1e-12), 0, 1)
    distances = np.linalg.norm(path - start - shares[:, None] * line, axis=1)
    closed = is_closed(states[:, 6])
    for row in np.flatnonzero(closed & ~np.append(False, closed[:-1])).tolist():
        if (taken := _object_at(scene, path[row])) not in (None, scene.target, decoy):
            return Attempt(THIRD, row, taken or "")
        if distances[row] < _NEAR_M:
            break
    else:
        row = int(distances.argmin())
    if distances[row] >= _NEAR_M:
        return Attempt(DID_NOTHING)
    score = 0.0 if shares[row] < 1 / 3 else 1.0 if shares[row] > 2 / 3 else 0.5
    return Attempt(score if decoy else None, row)


def final_distance_m(arm: Chain, states: Joints, scene: Scene, found: Attempt) -> float:
    """From the target, over the table, where the approach ends: at the attempt, or else with the trial."""
    (end,) = arm.tool_path(states[[-1 if found.row is None else found.row]])
    return float(np.linalg.norm((end - _position(scene, scene.target))[:2]))


def path_efficiency(arm: Chain, states: Series, scene: Scene, floor_m: float) -> float:
    """The straight way to the target and on to the plate, over the way taken until it lets go there."""
    instants = np.arange(states.stamps_ns[0], states.stamps_ns[-1] + 1, _PATH_STEP_NS)
    joints = states.values[latest_rows(states.stamps_ns, instants)]
    path, plate = arm.tool_path(joints) - (0, 0, floor_m), np.array([scene.plate.x_m, scene.plate.y_m, 0])
    opened = joints[:, 6] - np.minimum.accumulate(joints[:, 6]) > CLOSING_M
    released = np.flatnonzero(opened & (np.linalg.norm((path - plate)[:, :2], axis=1) < PLATE_RADIUS_M))
    taken = _length(path[: released[0] + 1] if len(released) else path)
    shortest = _length(np.array([path[0], _position(scene, scene.target), plate]))
    return shortest / max(shortest, taken)


def _object_at(scene: Scene, point: Floats) -> str | None:
    """The object that a gripper closes on, if it closes at this point."""
    offsets_m = {name: np.linalg.norm((point - _position(scene, name))[:2]) for name in scene.objects}
    nearest = min(offsets_m, key=offsets_m.__getitem__)
    return nearest if offsets_m[nearest] < _ON_OBJECT_M and point[2] < _NEAR_M else None


def _length(path: Floats) -> float:
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())


def _position(scene: Scene, name: str) -> Floats:
    place = (scene.empty_spots | scene.objects)[name]
    return np.array([place.x_m, place.y_m, 0.0])
