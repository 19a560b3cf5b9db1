"""The teleop node: it relays the pose of a leader arm. The arm follows only when the session orders it to."""

from robot_stack.robot.messages import JointSample
from robot_stack.runtime.launch.devices import open_leader
from robot_stack_ros import topics
from robot_stack_ros.live.pace import turns
from robot_stack_ros.live.world import reach_world
from robot_stack_ros.node import RosNode


def run(link: RosNode) -> None:
    publish = link.outbox(topics.commands("teleop"), readers=0)
    with open_leader(link.run.rig, link.run.make_clock(), reach_world(link)) as leader:
        for now_ns in turns(link, link.run.rig.piper.rate_hz):
            if (target := leader.target()) is not None:
                publish(JointSample(now_ns, target))
