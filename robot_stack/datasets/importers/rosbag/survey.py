"""One pass over a bag, which keeps every topic's times and numbers, and none of its images."""

import hashlib
import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from robot_stack.core import ros_images
from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import InputError
from robot_stack.datasets import bag_topics, ros_messages
from robot_stack.datasets.importers.keys import Candidate, Kind
from robot_stack.datasets.importers.rosbag.storage import Bag, Message

_NUMBERS = (
    ros_messages.JOINT_STATE,
    *(f"std_msgs/msg/Float{bits}{shape}" for bits in (32, 64) for shape in ("", "MultiArray")),
)
_IMAGES = (ros_messages.IMAGE, ros_messages.COMPRESSED_IMAGE)
_INSTRUCTIONS = ("instruction", "language_instruction", "task")
_ENCODINGS = ("cdr", "ros1")


@dataclass(frozen=True)
class TopicCandidate(Candidate):
    type: str
    messages: int
    rate_hz: float | None

    def row(self) -> dict[str, str]:
        return {
            "Topic": self.key,
            "Type": self.type.rpartition("/")[2],
            "Holds": f"{self.kind} {' x '.join(map(str, self.shape))}".strip(),
            "Messages": str(self.messages),
            "Hz": f"{self.rate_hz:.0f}" if self.rate_hz else "",
        }


@dataclass(eq=False)
class Topic:
    name: str
    type_name: str
    kind: Kind = "other"
    shape: tuple[int, ...] = ()
    received_ns: "array[int]" = field(default_factory=lambda: array("q"))
    stamps_ns: "array[int]" = field(default_factory=lambda: array("q"))
    """From the headers, if it holds numbers or images. It is 0 for a message that has none."""
    numbers: dict[str, tuple["array[int]", "array[float]"]] = field(default_factory=dict)
    """For each joint, which messages have it, and its positions in them."""
    texts: list[str] = field(default_factory=list)
    """Each different one, in order."""
    first_digest: bytes = b""
    """A hash of its first image."""

    def __len__(self) -> int:
        return len(self.received_ns)

    @property
    def last_word(self) -> str:
        return self.name.rpartition("/")[2]

    def add(self, message: Message) -> None:
        if message.encoding in _ENCODINGS:
            if self.type_name in _NUMBERS:
                self._add_numbers(message.decode())
            elif self.type_name in _IMAGES:
                self._add_image(message.decode())
            elif self.type_name == ros_messages.STRING:
                self._add_text(message)
        self.received_ns.append(message.received_ns)

    def candidate(self) -> TopicCandidate:
        span_s = (self.received_ns[-1] - self.received_ns[0]) / NS_PER_S
        rate_hz = round((len(self) - 1) / span_s, 2) if span_s > 0 else None
        return TopicCandidate(self.name, self.kind, self.shape, self.type_name, len(self), rate_hz)

    def _add_numbers(self, message: Any) -> None:
        is_joints = self.type_name == ros_messages.JOINT_STATE
        values = np.atleast_1d(message.position if is_joints else message.data).tolist()
        names = message.name if is_joints and message.name else self._numbered(len(values))
        for name, value in zip(names, values, strict=False):
            rows, positions = self.numbers.setdefault(name, (array("q"), array("d")))
            rows.append(len(self))
            positions.append(value)
        self.stamps_ns.append(ros_messages.stamp_ns_of(message))
        if self.numbers:
            self.kind, self.shape = "numbers", (len(self.numbers),)

    def _numbered(self, count: int) -> list[str]:
        return [self.last_word] if count == 1 else [f"value_{number}" for number in range(count)]

    def _add_image(self, message: Any) -> None:
        if not self.stamps_ns:
            self.kind, self.shape = _describe_image(message)
            self.first_digest = hashlib.sha256(message.data).digest()
        self.stamps_ns.append(ros_messages.stamp_ns_of(message))

    def _add_text(self, message: Message) -> None:
        if self.last_word in _INSTRUCTIONS or self.name == bag_topics.SIDECAR:
            self.kind, text = "text", message.decode().data
            if text.strip() and text not in self.texts:
                self.texts.append(text)


@dataclass(frozen=True)
class Survey:
    bag: Bag
    topics: dict[str, Topic]
    """Those that have messages, in alphabetical order."""

    @classmethod
    def of(cls, path: Path) -> "Survey":
        bag, topics = Bag(path), dict[str, Topic]()
        for message in bag.messages():
            if message.topic not in topics:
                topics[message.topic] = Topic(message.topic, message.type_name)
            topics[message.topic].add(message)
        return cls(bag, dict(sorted(topics.items())))

    def holding(self, kind: Kind) -> list[Topic]:
        return [topic for topic in self.topics.values() if topic.kind == kind]

    def candidates(self) -> list[Candidate]:
        return [topic.candidate() for topic in self.topics.values()]


def _describe_image(message: Any) -> tuple[Kind, tuple[int, ...]]:
    """What a topic with this image holds, and the image's height and width."""
    is_depth = ros_images.is_depth(message) or getattr(message, "encoding", "") == "mono16"
    kind: Kind = "depth" if is_depth else "images"
    try:
        return kind, (ros_images.to_depth_mm if is_depth else ros_images.to_rgb)(message).shape[:2]
    except ros_images.DamagedImageError:  # It is reported if it is imported. Video looks damaged too.
        return "other" if re.search("h26|hevc|av1", getattr(message, "format", "")) else kind, ()
    except InputError:
        return "other", ()
