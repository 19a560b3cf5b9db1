"""When a node takes its turn: at its own rate on the host's clock, or in lock-step with the other nodes."""

import gc
from collections.abc import Iterator, Mapping
from functools import partial

from robot_stack.core.clock import beats
from robot_stack.runtime.launch.run import SIM
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import Turn

_TICK_TIMEOUT_S = 30.0
"""On the wall clock. It is longer than a policy may take to reply."""
_CONNECTED = -1
"""The stamp of a node's first turn, which only says that all of its topics are connected."""


def turns(node: RosNode, rate_hz: float) -> Iterator[int]:
    """Handles the messages that have come, and gives the time. A request to stop ends it by raising.

    Call it once the node has made all of its topics. `rate_hz` counts only if the node runs freely.
    """
    tick_hz = node.run.pacing.tick_hz
    return _run_freely(node, rate_hz) if tick_hz is None else _LockStep(node).turns(tick_hz)


def _run_freely(node: RosNode, rate_hz: float) -> Iterator[int]:
    gc.freeze()  # A full collection of all that was imported would take longer than a turn.
    node.defer_stop()
    for _ in beats(node.clock, rate_hz):
        node.drain()
        yield node.clock.now_ns()


class _LockStep:
    """In each tick the simulator goes first, then the cameras, the session and the arm.

    DDS keeps no order between topics. So a node ends its turn by saying how many messages have been sent
    on each topic, and the next node waits for exactly those. The result does not depend on the load.
    """

    def __init__(self, node: RosNode) -> None:
        self._node, stages = node, node.run.stages
        place = next(index for index, stage in enumerate(stages) if node.name in stage)
        self._before, after = stages[place - 1], stages[(place + 1) % len(stages)]
        # The simulator hears every node, so that it can name the one that holds up a tick.
        self._audible = self._before if place else node.run.nodes[1:]
        self._heard: dict[str, Turn] = {}
        self._topics = {name: topics.turn(name) for name in self._audible}
        for name, topic in self._topics.items():
            node.listen(topic, partial(self._heard.__setitem__, name))
        readers = len({*after, SIM} - {node.name})
        self._publish = node.publisher(topics.turn(node.name), readers=readers, counted=False)

    def turns(self, tick_hz: float) -> Iterator[int]:
        return self._lead(tick_hz) if self._node.name == SIM else self._follow()

    def _lead(self, tick_hz: float) -> Iterator[int]:
        for name in self._audible:
            self._node.listen(topics.connected(name), partial(self._heard.__setitem__, name))
        self._node.connect()
        self._node.wait(
            lambda: len(self._heard) == len(self._audible),
            partial(self._late, _CONNECTED),
            self._node.run.start_timeout_s,
        )
        sent = _highest(*(each.sent for each in self._heard.values()))
        print("Every node is connected.", flush=True)
        for now_ns in beats(self._node.run.make_clock(), tick_hz):
            yield from self._take_turn(now_ns, sent)
            sent = self._await_turns(now_ns, _TICK_TIMEOUT_S)

    def _follow(self) -> Iterator[int]:
        announce = self._node.publisher(topics.connected(self._node.name), readers=0, counted=False)
        self._node.connect()
        announce(Turn(stamp_ns=_CONNECTED, sent=self._node.sent))
        now_ns, timeout_s = _CONNECTED, self._node.run.start_timeout_s + _TICK_TIMEOUT_S
        while True:
            sent = self._await_turns(now_ns + 1, timeout_s)
            now_ns, timeout_s = self._heard[self._before[0]].stamp_ns, 2 * _TICK_TIMEOUT_S
            yield from self._take_turn(now_ns, sent)

    def _await_turns(self, stamp_ns: int, timeout_s: float) -> dict[str, int]:
        """Waits until the nodes before this one have ended their turns, and gives their counts."""
        for name in self._before:
            is_done = partial(self._has_ended, name, stamp_ns)
            self._node.receive(self._topics[name].name, is_done, partial(self._late, stamp_ns), timeout_s)
        return _highest(*(self._heard[name].sent for name in self._before))

    def _has_ended(self, name: str, stamp_ns: int) -> bool:
        return name in self._heard and self._heard[name].stamp_ns >= stamp_ns

    def _late(self, stamp_ns: int) -> str:
        """Names the first node of the tick that has not ended its turn."""
        self._node.drain()
        late = (name for name in self._audible if not self._has_ended(name, stamp_ns))
        return f"the node {next(late, self._before[0])}"

    def _take_turn(self, now_ns: int, sent: dict[str, int]) -> Iterator[int]:
        self._node.clock.sleep_until(now_ns)
        self._node.catch_up(sent, _TICK_TIMEOUT_S)
        yield now_ns
        self._publish(Turn(stamp_ns=now_ns, sent=_highest(sent, self._node.sent)))


def _highest(first: Mapping[str, int], *others: Mapping[str, int]) -> dict[str, int]:
    """Each topic's highest count. A union of `Counter`s takes several times as long."""
    counts = dict(first)
    for other in others:
        counts.update({topic: count for topic, count in other.items() if count > counts.get(topic, 0)})
    return counts
