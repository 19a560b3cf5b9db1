"""The simulator node, as a simulated or emulated device in another process reaches it."""

from robot_stack.core.types import Joints
from robot_stack.robot.messages import JointSample
from robot_stack.robot.sim_state import SimState
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode


class RemoteSim:
    def __init__(self, node: RosNode, *, drives: bool) -> None:
        self._states: list[SimState] = []
        self._setpoint: Joints | None = None
        node.listen(topics.SIM_START, self._states.append)  # Behind any state that has overtaken it.
        node.listen(topics.SIM_STATE, self._hear)
        self._publish = node.publisher(topics.SERVOS, readers=1) if drives else None
        node.wait(lambda: bool(self._states), lambda: "the simulator", node.run.start_timeout_s)

    def state(self) -> SimState:
        return self._states[0]

    def drive(self, setpoint: Joints) -> None:
        self._setpoint = setpoint

    def flush(self, now_ns: int) -> None:
        """Sends the latest setpoint on."""
        if self._publish is not None and self._setpoint is not None:
            self._publish(JointSample(now_ns, self._setpoint))

    def _hear(self, state: SimState) -> None:
        self._states[:] = [state]


def connect_sim(node: RosNode, *, drives: bool = False) -> RemoteSim | None:
    """None on a physical rig."""
    return RemoteSim(node, drives=drives) if node.run.rig.needs_simulator else None
