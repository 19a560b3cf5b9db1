"""The simulator node: it owns the physics and the clock, and ticks only when every other node has caught up."""

import numpy as np

from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.runtime.launch.run import ARM
from robot_stack_ros import topics
from robot_stack_ros.node import START_TIMEOUT_S, TICK_TIMEOUT_S, RosNode
from robot_stack_ros.topics import READY_STAMP_NS, Ack, Tick


def run(link: RosNode) -> None:
    twin, clock = Physics(), link.run.make_clock()
    announce = link.outbox(topics.TICK, readers=0)
    inboxes = {name: link.inbox(topics.ack(name)) for name in link.run.members}

    def gather(stamp_ns: int, timeout_s: float) -> dict[str, Ack]:
        def late() -> list[str]:
            return [name for name, inbox in inboxes.items() if not inbox.has(stamp_ns)]

        link.wait(lambda: not late(), lambda: f"the node {' and, after it, '.join(late())}", timeout_s)
        return {name: inbox.take(stamp_ns) for name, inbox in inboxes.items()}

    link.connect()
    gather(READY_STAMP_NS, START_TIMEOUT_S)
    print("Every node is connected.", flush=True)
    now_ns, fault = clock.now_ns(), None
    hand: tuple[float, ...] = ()
    while True:
        announce(Tick(stamp_ns=now_ns, cue=twin.cue, snapshot=twin.snapshot(), fault=fault, hand=hand))
        acks = gather(now_ns, TICK_TIMEOUT_S)
        cue = next((ack.cue for ack in acks.values() if ack.cue), twin.cue)
        hand = next((ack.hand for ack in acks.values() if ack.hand), ())
        clock.sleep_until(now_ns + link.run.period_ns)
        before_ns, now_ns, fault = now_ns, clock.now_ns(), acks[ARM].fault
        twin.advance(np.array(acks[ARM].setpoint), now_ns - before_ns, cue)
