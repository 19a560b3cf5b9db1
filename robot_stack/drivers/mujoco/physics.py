"""The simulator's physics. Objects are held by contact and friction alone."""

import functools
import math

import mujoco

from robot_stack.core.types import Joints
from robot_stack.design.scene import Placement
from robot_stack.drivers.mujoco.props import HALF_SIZE_M
from robot_stack.drivers.mujoco.scene_model import TIMESTEP_NS, ModelKey, SceneModel
from robot_stack.robot.kinematics import HOME
from robot_stack.robot.messages import EpisodeRequest, Pose, Snapshot

_MAX_STEPS = 250
"""After a long stall on the host's clock, the simulator skips ahead and does not try to catch up."""


class Physics:
    cue: EpisodeRequest
    _stage: SceneModel
    _leftover_ns: int

    def __init__(self) -> None:
        self._stage_for = functools.lru_cache(maxsize=16)(SceneModel)
        self.lay_out(EpisodeRequest(), HOME)

    def advance(self, setpoint: Joints, duration_ns: int, cue: EpisodeRequest) -> None:
        """Drives the arm towards the setpoint for a while, or starts afresh if the request is a new one."""
        if cue.serial != self.cue.serial:
            self.lay_out(cue, HOME)
            return
        steps, self._leftover_ns = divmod(self._leftover_ns + duration_ns, TIMESTEP_NS)
        self._stage.data.ctrl[:] = setpoint
        mujoco.mj_step(self._stage.model, self._stage.data, min(steps, _MAX_STEPS))

    def snapshot(self) -> Snapshot:
        return self._stage.snapshot(self.cue.scene)

    def lay_out(self, cue: EpisodeRequest, arm: Joints) -> None:
        """Nothing else carries over, so an episode is the same whatever came before it."""
        self.cue = cue
        self._leftover_ns = 0
        self._stage = self._stage_for(ModelKey.of(cue.scene))
        mujoco.mj_resetData(self._stage.model, self._stage.data)
        poses = {name: _resting(place) for name, place in cue.scene.objects.items()} if cue.scene else {}
        self._stage.restore(Snapshot(joints=arm.tolist(), objects=poses, scene=cue.scene))


def _resting(place: Placement) -> Pose:
    half_turn = place.yaw_rad / 2
    return (place.x_m, place.y_m, HALF_SIZE_M[2], math.cos(half_turn), 0.0, 0.0, math.sin(half_turn))
