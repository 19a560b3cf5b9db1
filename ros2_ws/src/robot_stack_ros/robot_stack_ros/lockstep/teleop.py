"""The teleop node: it publishes where the operator wants the arm."""

import numpy as np

from robot_stack.drivers.mujoco.scripted_operator import ScriptedOperator
from robot_stack.robot.messages import JointSample
from robot_stack.robot.protocols import Teleop
from robot_stack_ros import topics
from robot_stack_ros.lockstep.member import Member
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import Ack


def run(link: RosNode) -> None:
    member = Member(link)
    operator: Teleop = ScriptedOperator()
    publish = link.outbox(topics.commands("teleop"), readers=1)
    for tick in member.ticks():
        target = np.array(tick.hand) if tick.hand else operator.target(tick.stamp_ns, tick.cue)
        if target is not None:
            publish(JointSample(tick.stamp_ns, target))
        member.acknowledge(
            Ack(
                stamp_ns=tick.stamp_ns,
                commanded=target is not None,
                playing=operator.playing and not tick.hand,
            )
        )
