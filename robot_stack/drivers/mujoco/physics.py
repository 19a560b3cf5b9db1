"""The simulator's physics. Objects are held by contact and friction alone."""

import functools
import math

from robot_stack.core.types import Joints
from robot_stack.design.scene import Placement, Scene
from robot_stack.drivers.mujoco.bindings import mujoco
from robot_stack.drivers.mujoco.props import HALF_SIZE_M
from robot_stack.drivers.mujoco.scene_model import TIMESTEP_NS, ModelKey, SceneModel
from robot_stack.robot.messages import Pose, Snapshot
from robot_stack.robot.models import ArmModel

_MAX_STEPS = 250
"""After a long stall on the host's clock, the simulator skips ahead and does not try to catch up."""


class Physics:
    def __init__(self, arm: ArmModel, scene: Scene | None, pose: Joints) -> None:
        self._model_for = functools.lru_cache(maxsize=16)(functools.partial(SceneModel, arm))
        self.lay_out(scene, pose)

    def lay_out(self, scene: Scene | None, pose: Joints) -> None:
        """Starts afresh with this scene and pose, so an episode is the same whatever came before it."""
        self._scene, self._leftover_ns = scene, 0
        self._world = self._model_for(ModelKey.of(scene))
        mujoco.mj_resetData(self._world.model, self._world.data)
        poses = {name: _resting(place) for name, place in scene.objects.items()} if scene else {}
        self._world.restore(Snapshot(joints=pose.tolist(), objects=poses, scene=scene))

    def advance(self, setpoint: Joints, duration_ns: int) -> None:
        """Drives the arm towards the setpoint for a while."""
        steps, self._leftover_ns = divmod(self._leftover_ns + duration_ns, TIMESTEP_NS)
        self._world.data.ctrl[:] = setpoint
        mujoco.mj_step(self._world.model, self._world.data, min(steps, _MAX_STEPS))

    def snapshot(self) -> Snapshot:
        return self._world.snapshot(self._scene)


def _resting(place: Placement) -> Pose:
    half_turn = place.yaw_rad / 2
    return (place.x_m, place.y_m, HALF_SIZE_M[2], math.cos(half_turn), 0.0, 0.0, math.sin(half_turn))
