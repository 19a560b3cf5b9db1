"""A camera that another ROS driver publishes, read by a node that only subscribes."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from robot_stack.core.clock import Clock
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.drivers.ros_topics.frames import FrameBuilder, Received
from robot_stack.drivers.ros_topics.intrinsics import intrinsics_of
from robot_stack.drivers.ros_topics.keys import TopicCameraKeys
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.messages import Frame
from robot_stack.runtime.launch.processes import ros_environment

_IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_INFO_TYPES = {"sensor_msgs/msg/CameraInfo": CameraInfo}
_BACKLOG_FRAMES = 60
"""How many unread messages DDS keeps. Older ones are dropped, and show as a gap in the numbers."""
_POLL_S = 0.02
_MOST_LISTED = 12
_ENVIRONMENT = threading.Lock()

T = TypeVar("T")


class TopicCamera:
    """Its node has a ROS context of its own, on the driver's domain, while a simulation stays on another."""

    def __init__(self, name: str, spec: TopicCameraKeys, clock: Clock) -> None:
        self._name, self._spec, self._clock = name, spec, clock
        self.intrinsics: Intrinsics | None = None
        self._builder = FrameBuilder(spec, clock)
        self._images: list[Any] = []
        """The subscription to the colour images, and then perhaps that to the depth."""
        self._newest_s: float | None = None
        self._context = rclpy.Context()
        with _discovery_on_this_machine(spec.domain_id):
            rclpy.init(
                args=["--ros-args", "--disable-external-lib-logs"],
                context=self._context,
                domain_id=spec.domain_id,
                signal_handler_options=SignalHandlerOptions.NO,
            )
            self._node = rclpy.create_node(
                f"robot_stack_{name}_{os.getpid()}",
                context=self._context,
                enable_rosout=False,
                start_parameter_services=False,
            )

    def connect(self) -> None:
        """Subscribes and waits for a whole frame, so that a wrong key is found before anything moves."""
        spec = self._spec
        self._images = [
            self._subscribe(each, _IMAGE_TYPES) for each in (spec.topic, spec.depth_topic) if each
        ]
        self._wait(self._take_frames, lambda: self._builder.why_no_frames)
        if topic := spec.info_topic:
            subscription = self._subscribe(topic, _INFO_TYPES, with_latched=True)
            info = self._wait(lambda: self._take(subscription), lambda: f"{topic} is silent; leave it out.")
            size = spec.width, spec.height
            self.intrinsics = intrinsics_of(info[-1].message, topic, size, rectified=spec.is_rectified)
            self._node.destroy_subscription(subscription)

    def capture(self, now_ns: int) -> list[Frame]:
        if self._newest_s is None:  # Frames from before anyone asks are stale.
            for subscription in self._images:
                self._take(subscription)
            self._builder, self._newest_s = FrameBuilder(self._spec, self._clock), time.monotonic()
        if frames := self._take_frames():
            self._newest_s = time.monotonic()
        elif time.monotonic() - self._newest_s > self._spec.timeout_s:
            raise self._timeout(self._builder.why_no_frames)
        return frames

    def close(self) -> None:
        self._node.destroy_node()
        self._context.try_shutdown()

    def _subscribe(self, topic: str, types: Mapping[str, type], *, with_latched: bool = False) -> Any:
        """Takes the publisher's type and reliability. A reliable reader gets nothing from best effort."""
        publisher, *others = self._wait(
            lambda: self._node.get_publishers_info_by_topic(topic), lambda: self._why_absent(topic, types)
        )
        if publisher.topic_type not in types:
            raise InputError(
                f"{topic} has the type {publisher.topic_type}, not {' or '.join(types)}; "
                f"give the camera {self._name} another topic. {self._listing(types)}".rstrip()
            )
        if others:
            raise InputError(
                f"{topic} has {1 + len(others)} publishers; give each driver its own namespace. "
                "If you have just killed one, wait until DDS has forgotten it, which takes about 20 s."
            )
        offered, qos = publisher.qos_profile, QoSProfile(depth=_BACKLOG_FRAMES)
        if offered.reliability == ReliabilityPolicy.BEST_EFFORT:
            qos.reliability = offered.reliability
        if with_latched and offered.durability == DurabilityPolicy.TRANSIENT_LOCAL:
            qos.durability = offered.durability
        return self._node.create_subscription(types[publisher.topic_type], topic, lambda _: None, qos)

    def _take_frames(self) -> list[Frame]:
        return self._builder.add(*map(self._take, self._images))

    def _take(self, subscription: Any) -> list[Received]:
        """The waiting messages. Humble's executor would not pass on their message info."""
        received: list[Received] = []
        with subscription.handle:
            while len(received) < _BACKLOG_FRAMES and (
                taken := subscription.handle.take_message(subscription.msg_type, False)
            ):
                message, info = taken
                published_ns = info.get("source_timestamp") or self._clock.unix_ns()
                sequence, publisher = info.get("publication_sequence_number"), info.get("publisher_gid")
                received.append(Received(message, published_ns, sequence, publisher))
        return received

    def _wait(self, find: Callable[[], list[T]], why_not: Callable[[], str]) -> list[T]:
        deadline_s = time.monotonic() + self._spec.timeout_s
        while not (found := find()):
            if time.monotonic() > deadline_s:
                raise self._timeout(why_not())
            time.sleep(_POLL_S)
        return found

    def _timeout(self, cause: str) -> RobotStackError:
        return RobotStackError(f"The camera {self._name} waited {self._spec.timeout_s:g} s in vain: {cause}")

    def _why_absent(self, topic: str, types: Mapping[str, type]) -> str:
        absent = f"nothing on this machine publishes {topic} on DDS domain {self._spec.domain_id}"
        if listing := self._listing(types):
            return f"{absent}; correct the topic, or start its driver. {listing}"
        return f"{absent}; start its driver here, or set domain_id to the driver's ROS_DOMAIN_ID."

    def _listing(self, types: Mapping[str, type]) -> str:
        topics = [
            topic
            for topic, kinds in self._node.get_topic_names_and_types()
            if types.keys() & kinds and self._node.count_publishers(topic)
        ]
        return f"These would do: {', '.join(sorted(topics)[:_MOST_LISTED])}" if topics else ""


@contextmanager
def _discovery_on_this_machine(domain_id: int) -> Iterator[None]:
    """ROS takes its discovery range only from the environment, which no launcher has set for `doctor`."""
    with _ENVIRONMENT:
        before = dict(os.environ)
        _set_environment(ros_environment(domain_id))
        try:
            yield
        finally:
            _set_environment(before)


def _set_environment(wanted: Mapping[str, str]) -> None:
    for key in os.environ.keys() - wanted.keys():
        del os.environ[key]
    os.environ.update(wanted.items() - os.environ.items())
