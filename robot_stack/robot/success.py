"""When the task is done: the target lies on the plate, and the gripper has let it go."""

import math

from robot_stack.core.clock import to_ns
from robot_stack.design.scene import PLATE_RADIUS_M, Scene
from robot_stack.robot.messages import Readings

_RESTING_BELOW_M = 0.045
_RELEASED_ABOVE_M = 0.05
_STEADY_NS = to_ns(0.3)


class SuccessDetector:
    """Follows one episode on the simulator, which knows where the objects are. Elsewhere it never sees a success."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._since_ns: int | None = None
        self.succeeded = False

    def update(self, readings: Readings) -> None:
        if not (readings.objects and readings.states):
            return
        x, y, z, *_ = readings.objects[self._scene.target]
        plate = self._scene.plate
        on_plate = math.hypot(x - plate.x_m, y - plate.y_m) < PLATE_RADIUS_M and z < _RESTING_BELOW_M
        if not (on_plate and readings.states[-1].position[6] > _RELEASED_ABOVE_M):
            self._since_ns = None
        elif self._since_ns is None:
            self._since_ns = readings.now_ns
        self.succeeded = self._since_ns is not None and readings.now_ns - self._since_ns >= _STEADY_NS
