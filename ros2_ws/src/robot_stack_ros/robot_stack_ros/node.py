"""A node's connection to the others: typed topics, and waits that always end."""

import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from robot_stack.core.errors import RobotStackError
from robot_stack.runtime.launch.run import Run
from robot_stack_ros.stopping import StopRequest
from robot_stack_ros.topics import Topic

START_TIMEOUT_S = 180.0
TICK_TIMEOUT_S = 30.0
"""On the wall clock. It is longer than a policy may take to reply."""

_SPIN_S = 0.05
_MOST_DRAINED = 200
"""Of one topic at one time, so that a flood of messages cannot hold up a node's own work."""


class Stamped(Protocol):
    @property
    def stamp_ns(self) -> int: ...


T = TypeVar("T", bound=Stamped)
M = TypeVar("M")


class RosNode:
    def __init__(self, name: str, run: Run, stop: StopRequest) -> None:
        self.name, self.run, self._stop = name, run, stop
        arguments = [*sys.argv, "--ros-args", "--disable-external-lib-logs"]
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node(name, namespace=run.namespace, start_parameter_services=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._matched: dict[str, Callable[[], bool]] = {}
        self._subscriptions: list[Any] = []
        self._handled = 0

    def outbox(self, topic: Topic[M], *, readers: int) -> Callable[[M], None]:
        """`readers` is how many nodes of the run must be listening before it starts."""
        publisher = self.node.create_publisher(topic.kind, self._name_of(topic), topic.qos)
        self._matched[f"a reader of {topic.name}"] = lambda: publisher.get_subscription_count() >= readers
        return lambda value: publisher.publish(topic.encode(value))

    def listen(self, topic: Topic[M], hear: Callable[[M], object]) -> None:
        def receive(message: Any) -> None:
            self._handled += 1
            hear(topic.decode(message))

        subscription = self.node.create_subscription(topic.kind, self._name_of(topic), receive, topic.qos)
        self._subscriptions.append(subscription)
        self._matched[f"the writer of {topic.name}"] = lambda: self._writers(subscription) > 0

    def inbox(self, topic: Topic[T]) -> "Inbox[T]":
        inbox: Inbox[T] = Inbox(self, topic.name)
        self.listen(topic, inbox.put)
        return inbox

    def serve(self, name: str, act: Callable[[], str | None]) -> None:
        """Offers a Trigger service. `act` gives the reason if it refuses."""

        def answer(call: Any, response: Any) -> Any:
            self._handled += 1
            refusal = act()
            response.success, response.message = refusal is None, refusal or ""
            return response

        self.node.create_service(Trigger, name, answer)

    def drain(self) -> None:
        """Handles the messages and service calls that are waiting."""
        for subscription in self._subscriptions:
            _empty(subscription)
        idle = 1
        for _ in range(_MOST_DRAINED):
            self._stop.check()
            before = self._handled
            self._executor.spin_once(timeout_sec=0)
            idle = idle + 1 if self._handled == before else 0
            if idle == 2:  # A spin that only ends rclpy's round of the subscriptions is idle too.
                return

    def defer_stop(self) -> None:
        """From now on a signal ends the node at its next wait, and not in the middle of its work."""
        self._stop.deferred = True

    def connect(self) -> None:
        """Waits until both ends of every topic know each other. A message sent before that would be lost."""
        self.defer_stop()
        self.wait(
            lambda: all(matched() for matched in self._matched.values()),
            lambda: ", ".join(what for what, matched in self._matched.items() if not matched()),
            START_TIMEOUT_S,
        )

    def wait(self, done: Callable[[], bool], awaited: Callable[[], str], timeout_s: float) -> None:
        """Handles messages and service calls until `done`."""
        remaining_s = timeout_s
        self._stop.check()
        while not done():
            if remaining_s <= 0:
                raise RobotStackError(f"Waited {timeout_s:g} s in vain for {awaited()}.")
            started = time.monotonic()
            self._executor.spin_once(timeout_sec=_SPIN_S)
            remaining_s -= min(time.monotonic() - started, 1.0)  # Time spent suspended is nobody's fault.
            self._stop.check()

    def close(self) -> None:
        self._executor.shutdown(timeout_sec=1)
        self.node.destroy_node()
        rclpy.try_shutdown()

    def _name_of(self, topic: Topic[Any]) -> str:
        return topic.name.replace("_internal/", f"_internal/{self.run.id}/")

    def _writers(self, subscription: Any) -> int:
        if hasattr(subscription, "get_publisher_count"):
            return int(subscription.get_publisher_count())
        return int(self.node.count_publishers(subscription.topic_name))  # Humble


def _empty(subscription: Any) -> None:
    """rclpy's executor would build a wait set for each message, and fall behind a 200 Hz arm."""
    for _ in range(_MOST_DRAINED):
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, False)
        if taken is None:
            return
        subscription.callback(taken[0])


class Inbox(Generic[T]):
    """A topic's messages, taken by stamp. They may arrive before they are asked for."""

    def __init__(self, link: RosNode, topic: str) -> None:
        self._link, self._topic = link, topic
        self._waiting: deque[T] = deque(maxlen=4096)

    def put(self, value: T) -> None:
        self._waiting.append(value)

    def has(self, stamp_ns: int) -> bool:
        return any(value.stamp_ns == stamp_ns for value in self._waiting)

    def take(self, stamp_ns: int) -> T:
        """The message with this stamp. Those that came before it are dropped."""
        # Longer than the simulator waits, since the simulator knows best which node is at fault.
        self._link.wait(lambda: self.has(stamp_ns), lambda: self._topic, 2 * TICK_TIMEOUT_S)
        while (value := self._waiting.popleft()).stamp_ns != stamp_ns:
            pass
        return value

    def take_all(self) -> list[T]:
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def next(self, timeout_s: float) -> T:
        self._link.wait(lambda: bool(self._waiting), lambda: self._topic, timeout_s)
        return self._waiting.popleft()
