"""Turns another driver's image messages into frames: numbered, stamped on our clock, and with their depth."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from robot_stack.core.clock import NS_PER_S, Clock, to_ns
from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_depth
from robot_stack.core.ros_images import DamagedImageError, jpeg_size, to_depth_mm, to_jpeg
from robot_stack.drivers.ros_topics.keys import TopicCameraKeys
from robot_stack.robot.messages import Frame, FrameClock

_MIN_AGE_NS, _MAX_AGE_NS = to_ns(-0.005), to_ns(0.5)
"""A header's stamp is on this machine's clock if the image has such an age when it is published."""
_MAX_WAITING = 30
"""How many colour or depth images wait for their other half."""
_ALIGN = "give the aligned topic, which realsense-ros publishes with align_depth.enable:=true."


@dataclass(frozen=True)
class Received:
    """An image message, and what DDS knows of it."""

    message: Any
    published_ns: int
    """The time of day at which the driver published it."""
    sequence: int | None = None
    """The publisher's count of its messages. Not every ROS release and DDS reports it."""
    publisher: object = None
    """What tells its publisher from others, if that is reported."""

    @property
    def header_ns(self) -> int:
        stamp = self.message.header.stamp
        return int(stamp.sec * NS_PER_S + stamp.nanosec)


class FrameBuilder:
    """A colour image that DDS dropped, that is damaged or that has no depth leaves a gap in the numbers."""

    def __init__(self, settings: TopicCameraKeys, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._period_ns = to_ns(1 / settings.rate_hz)
        self._colours: deque[tuple[int, Received]] = deque(maxlen=_MAX_WAITING)
        self._depths: deque[Received] = deque(maxlen=_MAX_WAITING)
        self._number = 0
        self._previous: Received | None = None
        self._former_publishers: list[object] = []
        self._unpaired = 0
        """How many images in a row were given up, as their other half had been overtaken."""
        self._damage: str | None = None

    def add(self, colours: Iterable[Received], depths: Iterable[Received] = ()) -> list[Frame]:
        """Takes the messages that have arrived, and gives the frames that are now whole."""
        frames: list[Frame] = []
        pending = iter(depths)
        for colour in colours:
            self._colours.append((self._count(colour), colour))
            frames += self._whole_frames(pending)
        frames += self._whole_frames(pending)
        self._depths.extend(pending)
        return frames

    @property
    def why_no_frames(self) -> str:
        """The likeliest cause and its fix, for when `add` has long given nothing."""
        colour, depth = self._settings.topic, self._settings.depth_topic
        if self._damage:
            return self._damage
        if self._unpaired > 1:
            return (
                f"no image on {depth} has the stamp of one on {colour}; have the driver synchronise them, "
                "as realsense-ros does with enable_sync:=true."
            )
        silent = depth if self._colours else colour
        return f"{silent} is silent; check that its driver still runs, and see the driver's log."

    def _count(self, colour: Received) -> int:
        previous, self._previous = self._previous, colour
        if previous is None:
            return self._number
        if colour.publisher != previous.publisher:
            if colour.publisher in self._former_publishers:
                raise InputError(f"{self._settings.topic} has two publishers; give each its own namespace.")
            self._former_publishers.append(previous.publisher)
        elif colour.sequence and previous.sequence and colour.sequence > previous.sequence:
            self._number += colour.sequence - previous.sequence
            return self._number
        # Without a count, or after the driver has restarted, only the time says how many frames are missing.
        elapsed_ns = self._taken(colour)[0] - self._taken(previous)[0]
        self._number += max(1, round(elapsed_ns / self._period_ns))
        return self._number

    def _taken(self, colour: Received) -> tuple[int, FrameClock]:
        """The time of day at which it was taken, as far as that is known, and where that comes from."""
        if self._settings.stamps == "published":
            return colour.published_ns, "arrival"
        if _MIN_AGE_NS <= colour.published_ns - colour.header_ns <= _MAX_AGE_NS:
            return colour.header_ns, "system_time"
        return colour.published_ns, "foreign_clock"

    def _whole_frames(self, pending: Iterator[Received]) -> Iterator[Frame]:
        for number, colour, depth in self._pairs(pending):
            try:
                yield self._frame(number, colour, depth)
            except DamagedImageError as error:
                self._damage = f"{error} Check the driver's pixel format."
            else:
                self._damage = None

    def _pairs(self, pending: Iterator[Received]) -> Iterator[tuple[int, Received, Received | None]]:
        """Both topics are in order, so an image whose other half has been overtaken will never get it."""
        while self._colours and not self._settings.depth_topic:
            yield *self._colours.popleft(), None
        while self._colours and (depth := self._depths.popleft() if self._depths else next(pending, None)):
            colour = self._colours[0][1]
            lead_ns = (depth.header_ns or depth.published_ns) - (colour.header_ns or colour.published_ns)
            if abs(lead_ns) <= self._period_ns // 4:
                self._unpaired = 0
                yield *self._colours.popleft(), depth
                continue
            self._unpaired += 1
            if lead_ns > 0:
                self._depths.appendleft(depth)
                self._colours.popleft()

    def _frame(self, number: int, colour: Received, depth: Received | None) -> Frame:
        settings = self._settings
        with _naming(settings.topic):
            jpeg = to_jpeg(colour.message)
        if (size := jpeg_size(jpeg)) != (settings.width, settings.height):
            raise InputError(
                f"{settings.topic} has {size[0]}x{size[1]} images, not {settings.width}x{settings.height}; "
                "set that width and height in the rig file, or change the driver's size."
            )
        depth_png = None if depth is None else self._aligned_depth(depth.message, colour.message)
        unix_ns, source = self._taken(colour)
        age_ns = max(0, self._clock.unix_ns() - unix_ns)
        return Frame(self._clock.now_ns() - age_ns, number, jpeg, source, depth_png)

    def _aligned_depth(self, depth: Any, colour: Any) -> bytes:
        topic, width, height = self._settings.depth_topic, self._settings.width, self._settings.height
        with _naming(str(topic)):
            depth_mm = to_depth_mm(depth)
        if depth_mm.shape != (height, width):
            found = f"it is {depth_mm.shape[1]}x{depth_mm.shape[0]}, not {width}x{height}"
        elif depth.header.frame_id != colour.header.frame_id:
            found = f"its frame is {depth.header.frame_id!r}, not {colour.header.frame_id!r}"
        else:
            return encode_depth(depth_mm)
        raise InputError(f"{topic} is not aligned with the colour image, as {found}; {_ALIGN}")


@contextmanager
def _naming(topic: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{topic} cannot be read, as {error}") from error
