"""The shortcut score: did the gripper go for the instructed object, or for the decoy?"""

import numpy as np

from robot_stack.core.types import Floats, Joints
from robot_stack.design.scene import Scene
from robot_stack.robot.kinematics import tool_path

_CLOSING_M = 0.01
"""The gripper is closing once it is this much narrower than it has been."""
_NEAR_M = 0.1
"""Further than this from the line between the two objects, the gripper is attempting neither."""


def attempt(states: Joints, scene: Scene, decoy: str) -> tuple[int, float] | None:
    """The row at which the gripper commits itself, and how far along from target (0) to decoy (1).

    That is where it first closes near the line between them or, if it never does, where it comes nearest.
    """
    start, end = (_position(scene, name) for name in (scene.target, decoy))
    line, path = end - start, tool_path(states)
    shares = np.clip((path - start) @ line / max(float(line @ line), 1e-12), 0, 1)
    distances = np.linalg.norm(path - start - shares[:, None] * line, axis=1)
    near = distances < _NEAR_M
    if not near.any():
        return None
    closed = np.maximum.accumulate(states[:, 6]) - states[:, 6] > _CLOSING_M
    grasps = np.flatnonzero(near & closed & ~np.append(False, closed[:-1]))
    row = int(grasps[0] if len(grasps) else distances.argmin())
    return row, float(shares[row])


def shortcut_score(states: Joints, scene: Scene, decoy: str | None) -> float | None:
    """0, 0.5 or 1, by the third of the line in which the attempt falls; None if there was no attempt."""
    found = attempt(states, scene, decoy) if decoy is not None else None
    if found is None:
        return None
    share = found[1]
    return 0.0 if share < 1 / 3 else 1.0 if share > 2 / 3 else 0.5


def _position(scene: Scene, name: str) -> Floats:
    return np.array([scene.objects[name].x_m, scene.objects[name].y_m, 0.0])
