"""Gathers what the rig's nodes have published since the session's last turn."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.robot.arm_messages import ArmStatus
from robot_stack.robot.messages import CameraDetails, Equipment, Frame, JointSample, Readings
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import EncodedImage, FrameInfo, Topic

_ARM_TIMEOUT_S = 3
_MOST_OVERTAKEN_NS = to_ns(1)
"""A sample that is this much older than one before it is from a recording."""
_MOST_AWAITED = 8
"""An image that this many later frames have overtaken was lost, and shows as a gap in the numbers."""


class RigListener:
    def __init__(self, node: RosNode) -> None:
        self._node, rig = node, node.run.rig
        self._states: deque[JointSample] = deque(maxlen=4096)
        self._sent: deque[JointSample] = deque(maxlen=4096)
        self._statuses: deque[ArmStatus] = deque(maxlen=1)
        self._details: dict[str, CameraDetails] = {}
        self._cameras = {name: _FrameListener(node, name) for name in rig.cameras}
        self.arm, self._heard_ns = ArmStatus(), 0
        _listen_live(node, topics.JOINT_STATES, self._states.append)
        _listen_live(node, topics.SENT_COMMANDS, self._sent.append)
        node.listen(topics.ARM_STATUS, self._statuses.append)
        self._leader: deque[JointSample] = deque(maxlen=1)
        if node.run.corrections and node.run.is_led:
            _listen_live(node, topics.commands("teleop"), self._leader.append)
        for name in rig.device_cameras:
            node.listen(topics.camera_details(name), partial(self._details.__setitem__, name))

    def await_equipment(self) -> Equipment:
        """Waits until the arm and the cameras have said what they are."""
        devices = self._node.run.rig.device_cameras

        def missing() -> list[str]:
            cameras = [f"the camera {name}" for name in devices if name not in self._details]
            return cameras if self._statuses else [*cameras, "the arm"]

        self._node.wait(
            lambda: not missing(), lambda: " and ".join(missing()), self._node.run.start_timeout_s
        )
        cameras = {name: self._details[name] for name in devices}
        return Equipment(firmware=self._statuses[0].firmware or None, cameras=cameras)

    def read(self, now_ns: int) -> Readings:
        if self._states or self._statuses:
            self._heard_ns = now_ns
        elif now_ns - self._heard_ns > to_ns(_ARM_TIMEOUT_S):
            raise RobotStackError(
                f"The arm's node has been silent for {_ARM_TIMEOUT_S} s. The arm keeps its last target; "
                "see its log."
            )
        self.arm = self._statuses.pop() if self._statuses else self.arm
        frames = {name: camera.pop_frames() for name, camera in self._cameras.items()}
        leader = next(iter(self._leader), None)
        return Readings(now_ns, _pop_all(self._states), _pop_all(self._sent), frames, leader=leader)


def _listen_live(node: RosNode, topic: Topic[JointSample], hear: Callable[[JointSample], None]) -> None:
    """Refuses what a played bag puts on a public topic, which a policy would take for the arm's state."""
    newest_ns = node.clock.now_ns() - to_ns(node.run.start_timeout_s)

    def receive(sample: JointSample) -> None:
        nonlocal newest_ns
        if sample.stamp_ns < newest_ns - _MOST_OVERTAKEN_NS:
            node.refuse(topic, "it is from the past; if a bag is playing, play it on another ROS_DOMAIN_ID.")
        else:
            newest_ns = max(newest_ns, min(sample.stamp_ns, node.clock.now_ns()))
            hear(sample)

    node.listen(topic, receive)


def _pop_all(samples: deque[JointSample]) -> list[JointSample]:
    return [samples.popleft() for _ in range(len(samples))]


class _FrameListener:
    """Joins a camera's frames again from their topics: the image, perhaps its depth, and their info."""

    def __init__(self, node: RosNode, camera: str) -> None:
        self._infos: deque[FrameInfo] = deque(maxlen=topics.STREAM_DEPTH)
        node.listen(topics.frame_info(camera), self._infos.append)
        self._parts: list[deque[EncodedImage]] = []
        has_depth = node.run.rig.cameras[camera].has_depth
        for topic in [topics.images(camera), *[topics.depths(camera)] * has_depth]:
            self._parts.append(deque(maxlen=4096))
            node.listen(topic, self._parts[-1].append)

    def pop_frames(self) -> list[Frame]:
        """The frames whose parts have all come, oldest first."""
        infos, frames = self._infos, []
        while infos and (
            self._is_whole(infos[0]) or any(map(self._is_whole, islice(infos, _MOST_AWAITED, None)))
        ):
            if self._is_whole(info := infos.popleft()):
                frames.append(info.frame(*(_pop(part, info.stamp_ns) for part in self._parts)))
        return frames

    def _is_whole(self, info: FrameInfo) -> bool:
        return all(any(each.stamp_ns == info.stamp_ns for each in part) for part in self._parts)


def _pop(images: deque[EncodedImage], stamp_ns: int) -> bytes:
    """The image with this stamp. Those that came before it are dropped."""
    while (image := images.popleft()).stamp_ns != stamp_ns:
        pass
    return image.content
