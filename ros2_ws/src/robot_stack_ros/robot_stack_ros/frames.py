"""A camera's frames on their way between nodes: an image, perhaps its depth, and a note that binds them."""

from robot_stack.core.clock import to_ns
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.messages import Frame
from robot_stack.runtime.launch.run import CAMERA_PREFIX
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import EncodedImage, FrameNote


def _has_depth(link: RosNode, camera: str) -> bool:
    return bool(getattr(link.run.rig.cameras[camera], "depth", False))


class FrameOutbox:
    """A camera node's. It takes the measured latency off each stamp."""

    def __init__(self, link: RosNode, own_intrinsics: Intrinsics | None) -> None:
        name, rig = link.name.removeprefix(CAMERA_PREFIX), link.run.rig
        self.readers = int(link.run.session_node is not None)
        measured = rig.measured_of(name)
        self.intrinsics, self.latency_s = measured.intrinsics or own_intrinsics, measured.latency_s
        self._image = link.outbox(topics.images(name), readers=self.readers)
        self._depth = (
            link.outbox(topics.depths(name), readers=self.readers) if _has_depth(link, name) else None
        )
        if self.intrinsics is not None:
            topics.publish_camera_info(link.node, name, self.intrinsics)

    def publish(self, frame: Frame) -> FrameNote:
        stamp_ns = frame.stamp_ns - to_ns(self.latency_s)
        self._image(EncodedImage(stamp_ns, frame.jpeg))
        if self._depth is not None and frame.depth_png is not None:
            self._depth(EncodedImage(stamp_ns, frame.depth_png))
        return FrameNote(stamp_ns=stamp_ns, number=frame.number, clock=frame.clock)


class FrameInbox:
    def __init__(self, link: RosNode, camera: str) -> None:
        self._images = link.inbox(topics.images(camera))
        self._depths = link.inbox(topics.depths(camera)) if _has_depth(link, camera) else None

    def has(self, note: FrameNote) -> bool:
        return self._images.has(note.stamp_ns) and (self._depths is None or self._depths.has(note.stamp_ns))

    def take(self, note: FrameNote) -> Frame:
        """Waits for what has not come yet."""
        depth = self._depths.take(note.stamp_ns).content if self._depths else None
        return Frame(note.stamp_ns, note.number, self._images.take(note.stamp_ns).content, note.clock, depth)
