"""The teleop node: it relays the pose of a leader arm. The arm follows only when the session tells it to."""

from contextlib import ExitStack

from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.messages import JointSample
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.pacing import turns
from robot_stack_ros.remote_sim import connect_sim


def run(node: RosNode) -> None:
    rig, publish = node.run.rig, node.publisher(topics.commands("teleop"), readers=0)
    with ExitStack() as stack:
        leader = rig.teleop.open_leader(DeviceContext(rig, node.clock, stack, connect_sim(node)))
        assert leader is not None
        for now_ns in turns(node, rig.arm.rate_hz):
            if (target := leader.target()) is not None:
                publish(JointSample(now_ns, target))
