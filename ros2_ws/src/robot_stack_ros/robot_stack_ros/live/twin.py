"""The simulator node of an emulated rig. It waits for nobody."""

from robot_stack.core.clock import NS_PER_S
from robot_stack.drivers.mujoco.simulator import Simulator
from robot_stack_ros import topics
from robot_stack_ros.live.pace import turns
from robot_stack_ros.node import RosNode

_RATE_HZ = 100


def run(link: RosNode) -> None:
    twin = Simulator(link.run.rig, link.run.make_clock())
    link.listen(topics.SERVOS, lambda sample: twin.drive(sample.position))
    link.listen(topics.CUE, twin.cue)
    publish = link.outbox(topics.WORLD, readers=0)
    faults = twin.state().faults[:0]
    for _ in turns(link, _RATE_HZ):
        state = twin.state()
        publish(state)
        for kind, _camera in set(state.faults) - set(faults):
            print(f"{state.stamp_ns / NS_PER_S:.3f} injected {kind}", flush=True)
        faults = state.faults
