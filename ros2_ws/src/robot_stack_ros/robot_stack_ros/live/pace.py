"""A free-running node's loop."""

import gc
from collections.abc import Iterator

from robot_stack.core.clock import beats
from robot_stack_ros.node import RosNode


def turns(link: RosNode, rate_hz: float) -> Iterator[int]:
    """At a steady rate, handles what has come in and gives the time. A request to stop ends it by raising."""
    gc.freeze()  # A full collection of all that was imported would take longer than a turn.
    link.defer_stop()
    clock = link.run.make_clock()
    for _ in beats(clock, rate_hz):
        link.drain()
        yield clock.now_ns()
