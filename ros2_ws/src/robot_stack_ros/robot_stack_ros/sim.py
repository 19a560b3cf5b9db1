"""The simulator node: physics, the scripted operator and injected faults."""

from robot_stack.core.clock import NS_PER_S
from robot_stack.drivers.mujoco.simulator import Simulator
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.pacing import turns

_RATE_HZ = 100


def run(node: RosNode) -> None:
    simulator = Simulator(node.run.rig, node.clock)
    node.listen(topics.SERVOS, lambda sample: simulator.drive(sample.position))
    node.listen(topics.REQUEST, simulator.request, writers=node.run.sessions)
    publish = node.publisher(topics.SIM_STATE, readers=len(node.run.nodes) - 1)
    node.publisher(topics.SIM_START, readers=0)(simulator.state())  # The others open their devices with it.
    publish_clock = topics.clock_publisher(node.ros)
    faults = simulator.state().faults[:0]
    for now_ns in turns(node, _RATE_HZ):
        state = simulator.state()
        publish(state)
        publish_clock(now_ns)
        for kind, _camera in set(state.faults) - set(faults):
            print(f"{state.stamp_ns / NS_PER_S:.3f} injected {kind}", flush=True)
        faults = state.faults
