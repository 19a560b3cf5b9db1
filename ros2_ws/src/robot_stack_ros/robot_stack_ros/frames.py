"""Puts a camera's frames together again from their topics: the image, perhaps its depth, and their info."""

from collections import deque
from itertools import islice

from robot_stack.robot.messages import Frame
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import EncodedImage, FrameInfo

_MOST_AWAITED = 8
"""An image that this many later frames have overtaken was lost, and shows as a gap in the numbers."""


class FrameListener:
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
