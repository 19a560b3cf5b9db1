"""The arm node: it publishes the state, and passes one source's commands through the guard."""

import numpy as np

from robot_stack.core.clock import NS_PER_S
from robot_stack.graph.run import EVALUATOR, TELEOP
from robot_stack.robot.guard import Guard
from robot_stack.robot.messages import JointSample, Source
from robot_stack_ros import topics
from robot_stack_ros.link import Link
from robot_stack_ros.lockstep import Member
from robot_stack_ros.topics import Ack


def run(link: Link) -> None:
    member = Member(link)
    guard = Guard(link.run.rig.arm.max_speed_rad_s, link.run.period_ns)
    recorders = int(link.run.session_node is not None)
    publish_state = link.outbox(topics.JOINT_STATES, readers=recorders)
    publish_sent = link.outbox(topics.SENT_COMMANDS, readers=recorders)
    publish_diagnostics = topics.diagnostics_publisher(link.node)
    source: Source = "teleop" if link.run.has_teleop else "policy"
    commands = link.inbox(topics.commands(source))
    commander = link.inbox(topics.ack(TELEOP if link.run.has_teleop else EVALUATOR))

    reported: tuple[int, str | None] | None = None
    for tick in member.ticks():
        now_ns = tick.stamp_ns
        state = JointSample(now_ns, np.array(tick.snapshot.joints))
        publish_state(state)
        command = commands.take(now_ns).position if commander.take(now_ns).commanded else None
        sent = guard.admit(tick.cue, state, command if tick.cue.source == source else None)
        publish_sent(sent)
        member.acknowledge(Ack(stamp_ns=now_ns, setpoint=sent.position.tolist(), fault=guard.fault))
        if (status := (now_ns // NS_PER_S, guard.fault)) != reported:  # Once a second, and on a change.
            reported = status
            publish_diagnostics(now_ns, guard.fault)
