"""A node's connection to the others: typed topics, services, and waits that always end."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from robot_stack.core.clock import SimulatedClock, to_ns
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.runtime.launch.parameters import parameters_of
from robot_stack.runtime.launch.run import Run
from robot_stack_ros.stopping import StopRequest
from robot_stack_ros.topics import Topic

_SPIN_S = 0.05
_MOST_DRAINED = 200
"""Of one topic at one time, so that a flood of messages cannot hold up a node's own work."""

M = TypeVar("M")


class RosNode:
    def __init__(self, name: str, run: Run, stop: StopRequest) -> None:
        self.name, self.run, self._stop = name, run, stop
        self.clock = SimulatedClock() if run.pacing.tick_hz else run.make_clock()
        """In lock-step it stands at the time of the tick."""
        arguments = [*sys.argv, "--ros-args", "--disable-external-lib-logs"]
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        self.ros = rclpy.create_node(name, namespace=run.namespace)
        for key, value in parameters_of(run, name).items():
            self.ros.declare_parameter(key, value, ParameterDescriptor(read_only=True), ignore_override=True)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.ros)
        self._wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, self.ros.context.handle)
        self._matched: dict[str, Callable[[], bool]] = {}
        self._subscriptions: dict[str, Any] = {}
        self.sent: Counter[str] = Counter()
        """How many messages this node has published on each topic."""
        self._received: Counter[str] = Counter()
        self._handled = 0
        self._services_due_s = 0.0

    def publisher(self, topic: Topic[M], *, readers: int, counted: bool = True) -> Callable[[M], None]:
        """`readers` is how many nodes of the run `connect` waits for."""
        qos = topic.writer_qos(in_lock_step=self.run.pacing.tick_hz is not None)
        publisher = self.ros.create_publisher(topic.kind, self._name_of(topic), qos)
        self._matched[f"a reader of {topic.name}"] = lambda: publisher.get_subscription_count() >= readers

        def publish(value: M) -> None:
            if counted:
                self.sent[topic.name] += 1
            publisher.publish(topic.encode(value))

        return publish

    def listen(self, topic: Topic[M], hear: Callable[[M], object], *, writers: int = 1) -> None:
        """`writers` is how many nodes of the run `connect` waits for."""

        def receive(message: Any) -> None:
            self._handled += 1
            self._received[topic.name] += 1
            try:
                value = topic.decode(message)
            except InputError as error:
                self.refuse(topic, str(error))
            else:
                hear(value)

        subscription = self.ros.create_subscription(topic.kind, self._name_of(topic), receive, topic.qos)
        self._subscriptions[topic.name] = subscription
        self._matched[f"the writer of {topic.name}"] = lambda: self._writers(subscription) >= writers

    def refuse(self, topic: Topic[Any], reason: str) -> None:
        """Says on /rosout and in the log why a message is not used, at most once a second."""
        self.ros.get_logger().error(f"Refused a message on {topic.name}: {reason}", throttle_duration_sec=1)

    def serve(self, name: str, act: Callable[[], str | None]) -> None:
        """Offers a Trigger service. `act` gives the reason if it refuses."""

        def answer(call: Any, response: Any) -> Any:
            self._handled += 1
            refusal = act()
            response.success, response.message = refusal is None, refusal or ""
            return response

        self.ros.create_service(Trigger, name, answer)

    def drain(self) -> None:
        """Handles the messages and service calls that are waiting."""
        for subscription in self._subscriptions.values():
            for _ in range(_MOST_DRAINED):
                if not _take_one(subscription):
                    break
        self._spin_until_idle()

    def catch_up(self, sent: Mapping[str, int], timeout_s: float) -> None:
        """Handles messages until it has had as many as were `sent` on each topic, and then service calls."""
        for topic in self._subscriptions:
            if self._received[topic] < (count := sent.get(topic, 0)):
                self.receive(topic, partial(self._has_received, topic, count), partial(str, topic), timeout_s)
        if time.monotonic() >= self._services_due_s:  # A spin in every tick would slow simulated time.
            self._services_due_s = time.monotonic() + _SPIN_S
            self._spin_until_idle()

    def receive(
        self, topic: str, done: Callable[[], bool], awaited: Callable[[], str], timeout_s: float
    ) -> None:
        """Handles the messages of this one topic until `done`. Those of other topics go on waiting."""
        subscription = self._subscriptions[topic]

        def poll() -> None:
            if not _take_one(subscription):
                self._wait_set.clear_entities()
                self._wait_set.add_subscription(subscription.handle)
                self._wait_set.wait(to_ns(_SPIN_S))

        self._repeat(poll, done, awaited, timeout_s)

    def wait(self, done: Callable[[], bool], awaited: Callable[[], str], timeout_s: float) -> None:
        """Handles all messages and service calls until `done`."""
        self._repeat(partial(self._executor.spin_once, timeout_sec=_SPIN_S), done, awaited, timeout_s)

    def defer_stop(self) -> None:
        """From now on a signal ends the node at its next wait, and not in the middle of its work."""
        self._stop.deferred = True

    def connect(self) -> None:
        """Waits until both ends of every topic know each other. A message sent before that would be lost."""
        self.defer_stop()
        self.wait(
            lambda: all(matched() for matched in self._matched.values()),
            lambda: ", ".join(what for what, matched in self._matched.items() if not matched()),
            self.run.start_timeout_s,
        )

    def close(self) -> None:
        self._executor.shutdown(timeout_sec=1)
        self._wait_set.destroy_when_not_in_use()
        self.ros.destroy_node()
        rclpy.try_shutdown()

    def _repeat(
        self,
        poll: Callable[[], object],
        done: Callable[[], bool],
        awaited: Callable[[], str],
        timeout_s: float,
    ) -> None:
        remaining_s = timeout_s
        self._stop.check()
        while not done():
            if remaining_s <= 0:
                raise RobotStackError(f"Waited {timeout_s:g} s in vain for {awaited()}.")
            started = time.monotonic()
            poll()
            remaining_s -= min(time.monotonic() - started, 1.0)  # Time spent suspended is nobody's fault.
            self._stop.check()

    def _spin_until_idle(self) -> None:
        idle = 1
        for _ in range(_MOST_DRAINED):
            self._stop.check()
            before = self._handled
            self._executor.spin_once(timeout_sec=0)
            idle = idle + 1 if self._handled == before else 0
            if idle == 2:  # A spin that only ends rclpy's round of the subscriptions is idle too.
                return

    def _has_received(self, topic: str, count: int) -> bool:
        return self._received[topic] >= count

    def _name_of(self, topic: Topic[Any]) -> str:
        return topic.name.replace("_internal/", f"_internal/{self.run.id}/")

    def _writers(self, subscription: Any) -> int:
        if hasattr(subscription, "get_publisher_count"):
            return int(subscription.get_publisher_count())
        return int(self.ros.count_publishers(subscription.topic_name))  # Humble


def _take_one(subscription: Any) -> bool:
    """Handles one waiting message. rclpy's executor would build a wait set for each, and fall behind."""
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, False)
    if taken is not None:
        subscription.callback(taken[0])
    return taken is not None
