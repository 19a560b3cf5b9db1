"""Judges an episode's success from the simulator's true poses."""

from robot_stack.core.clock import to_ns
from robot_stack.design.scene import Scene
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.messages import Readings

_STEADY_NS = to_ns(0.3)


class SuccessDetector:
    """Follows one episode. It has succeeded once its scene has stayed solved for 0.3 s."""

    def __init__(self, scene: Scene | None) -> None:
        self._scene = scene
        self._since_ns: int | None = None
        self.succeeded = False
        self.can_tell = False
        """False without a scene or without true poses, as on a physical rig. A person then judges."""

    def update(self, readings: Readings) -> None:
        if not (self._scene and readings.objects and readings.states):
            return
        self.can_tell = True
        if not self._scene.is_solved(
            readings.objects, readings.states[-1].position[PIPER_JOINTS.grippers[0]]
        ):
            self._since_ns = None
        elif self._since_ns is None:
            self._since_ns = readings.now_ns
        self.succeeded = self._since_ns is not None and readings.now_ns - self._since_ns >= _STEADY_NS
