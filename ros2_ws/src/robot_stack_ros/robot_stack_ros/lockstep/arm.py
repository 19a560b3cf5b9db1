"""The arm node: it publishes the state, and passes one source's commands through the guard."""

import numpy as np

from robot_stack.drivers.mujoco.guard import TwinGuard
from robot_stack.robot.messages import JointSample
from robot_stack.runtime.launch.run import TELEOP
from robot_stack_ros import topics
from robot_stack_ros.lockstep.member import Member
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import Ack, Diagnostic


def run(link: RosNode) -> None:
    member = Member(link)
    guard = TwinGuard(link.run.rig.arm.max_speed_rad_s, link.run.period_ns)
    recorders = int(link.run.session_node is not None)
    publish_state = link.outbox(topics.JOINT_STATES, readers=recorders)
    publish_sent = link.outbox(topics.SENT_COMMANDS, readers=recorders)
    publish_diagnostics = topics.diagnostics_publisher(link.node, "twin")
    source = link.run.source
    commands = link.inbox(topics.commands(source))
    commander = link.inbox(topics.ack(TELEOP if link.run.has_teleop else str(link.run.session_node)))

    for tick in member.ticks():
        now_ns = tick.stamp_ns
        state = JointSample(now_ns, np.array(tick.snapshot.joints))
        publish_state(state)
        command = commands.take(now_ns).position if commander.take(now_ns).commanded else None
        sent = guard.admit(tick.cue, state, command if tick.cue.source == source else None)
        publish_sent(sent)
        member.acknowledge(Ack(stamp_ns=now_ns, setpoint=sent.position.tolist(), fault=guard.fault))
        publish_diagnostics(now_ns, [Diagnostic("guard", guard.fault)])
