"""Steps a session over topics, once a tick."""

from collections.abc import Callable
from contextlib import closing

from robot_stack.robot.messages import JointSample, Readings
from robot_stack.runtime.launch.run import CAMERA_PREFIX, TELEOP
from robot_stack.runtime.operator.sim_input import Twinhand
from robot_stack.runtime.sessions.protocol import Session
from robot_stack_ros import topics
from robot_stack_ros.frames import FrameInbox
from robot_stack_ros.lockstep.member import Member
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import Ack, Tick


class _Senses:
    """Gathers everything that the other nodes published for a tick."""

    def __init__(self, link: RosNode) -> None:
        self._states = link.inbox(topics.JOINT_STATES)
        self._sent = link.inbox(topics.SENT_COMMANDS)
        self._images = {name: FrameInbox(link, name) for name in link.run.rig.cameras}
        players = [
            *(CAMERA_PREFIX + name for name in self._images),
            *([TELEOP] if link.run.has_teleop else []),
        ]
        self._acks = {node: link.inbox(topics.ack(node)) for node in players}
        self._previous_ns: int | None = None

    def read(self, tick: Tick) -> Readings:
        now_ns, previous_ns = tick.stamp_ns, self._previous_ns
        self._previous_ns = now_ns
        acks = {node: inbox.take(now_ns) for node, inbox in self._acks.items()}
        frames = {
            name: [inbox.take(note) for note in acks[CAMERA_PREFIX + name].frames]
            for name, inbox in self._images.items()
        }
        return Readings(
            now_ns=now_ns,
            cue=tick.cue,
            states=[self._states.take(now_ns)],
            commands=[] if previous_ns is None else [self._sent.take(previous_ns)],
            frames=frames,
            objects=tick.snapshot.objects,
            playing=any(ack.playing for ack in acks.values()),
            fault=tick.fault,
        )


def drive(
    link: RosNode,
    session: Session,
    hand: Twinhand | None = None,
    before_step: Callable[[], None] = lambda: None,
) -> None:
    """Steps the session once a tick, until it ends. With a console, it does so through `hand`."""
    member, senses = Member(link), _Senses(link)
    publish = None if link.run.has_teleop else link.outbox(topics.commands(link.run.source), readers=1)
    with closing(session):
        for tick in member.ticks():
            readings = senses.read(tick)
            before_step()
            orders = (hand or session).step(readings)
            if orders is None:
                return
            if publish is not None and orders.target is not None:
                publish(JointSample(tick.stamp_ns, orders.target))
            member.acknowledge(
                Ack(
                    stamp_ns=tick.stamp_ns,
                    commanded=orders.target is not None,
                    cue=orders.cue if orders.cue.serial != tick.cue.serial else None,
                    hand=hand.target if hand else (),
                )
            )
