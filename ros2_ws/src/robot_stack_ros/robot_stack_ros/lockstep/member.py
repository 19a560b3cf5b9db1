"""A node's part in lock-step: hear a tick, do its work, acknowledge it."""

from collections.abc import Iterator

from robot_stack.robot.messages import Snapshot
from robot_stack_ros import topics
from robot_stack_ros.node import START_TIMEOUT_S, TICK_TIMEOUT_S, RosNode
from robot_stack_ros.topics import READY_STAMP_NS, Ack, Tick


class Member:
    """Also the `World`, as the newest tick shows it."""

    def __init__(self, link: RosNode) -> None:
        self._link = link
        self._ticks = link.inbox(topics.TICK)
        self.acknowledge = link.outbox(topics.ack(link.name), readers=1)

    def ticks(self) -> Iterator[Tick]:
        """Call this once the node has made all of its topics."""
        self._link.connect()
        self.acknowledge(Ack(stamp_ns=READY_STAMP_NS))
        timeout_s = START_TIMEOUT_S
        while True:
            self._tick = self._ticks.next(timeout_s + TICK_TIMEOUT_S)
            timeout_s = TICK_TIMEOUT_S
            yield self._tick

    def snapshot(self) -> Snapshot:
        return self._tick.snapshot
