"""Exports one rosbag2 recording for each episode: a folder with an MCAP file and its `metadata.yaml`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import yaml
from mcap.writer import CompressionType, Writer

from robot_stack.datasets import ros_messages
from robot_stack.datasets.exporters.clip import ExportClip
from robot_stack.datasets.exporters.folder import ExportPlan
from robot_stack.datasets.exporters.rosbag_content import BagContent, Topic
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.pi0_transforms import NormStats

HAS_VIDEO = False

_METADATA_VERSION = 5
"""Humble's, which later releases read too. It gives quality of service as rmw's numbers."""
_KEEP_LAST, _RELIABLE, _TRANSIENT_LOCAL, _VOLATILE, _AUTOMATIC = 1, 1, 1, 2, 1
_FOREVER = {"sec": 9223372036, "nsec": 854775807}


def plan(clips: Sequence[ExportClip], sidecar: Sidecar, stats: NormStats) -> ExportPlan:
    bags = {
        f"episode_{entry.episode_index}": BagContent(clip, sidecar.model_copy(update={"episodes": (entry,)}))
        for clip, entry in zip(clips, sidecar.episodes, strict=True)
    }
    return ExportPlan(
        episodes={f"{name}/{name}_0.mcap": partial(_write_messages, bag) for name, bag in bags.items()},
        metadata={
            f"{name}/metadata.yaml": partial(_write_metadata, bag, f"{name}_0.mcap")
            for name, bag in bags.items()
        },
        entry_file="episode_0/metadata.yaml",
    )


def _write_messages(bag: BagContent, path: Path) -> None:
    topics = bag.topics()
    with path.open("wb") as file:
        writer = Writer(file, compression=CompressionType.NONE)  # It is mostly JPEG.
        writer.start(profile="ros2")
        schemas = {
            name: writer.register_schema(name, "ros2msg", ros_messages.definition(name).encode())
            for name in dict.fromkeys(topic.type_name for topic in topics)
        }
        channels = [
            writer.register_channel(
                topic.name, "cdr", schemas[topic.type_name], {"offered_qos_profiles": _qos(topic)}
            )
            for topic in topics
        ]
        for step, stamp_ns in enumerate(bag.stamps_ns):
            for topic, channel in zip(topics, channels, strict=True):
                if step == 0 or not topic.is_latched:
                    content = ros_messages.encode(next(topic.messages))
                    writer.add_message(channel, stamp_ns, content, stamp_ns, step)
        # Given only the file, rosbag2 takes the version from here.
        writer.add_metadata("rosbag2", {"serialized_metadata": yaml.safe_dump(_metadata(bag, []))})
        writer.finish()  # type: ignore[no-untyped-call]


def _write_metadata(bag: BagContent, file_name: str, path: Path) -> None:
    path.write_text(yaml.safe_dump({"rosbag2_bagfile_information": _metadata(bag, [file_name])}))


def _metadata(bag: BagContent, file_names: list[str]) -> dict[str, object]:
    topics, stamps_ns = bag.topics(), bag.stamps_ns
    counts = [1 if topic.is_latched else len(stamps_ns) for topic in topics]

    def extent() -> dict[str, object]:
        return {
            "starting_time": {"nanoseconds_since_epoch": stamps_ns[0]},
            "duration": {"nanoseconds": stamps_ns[-1] - stamps_ns[0]},
            "message_count": sum(counts),
        }

    return {
        "version": _METADATA_VERSION,
        "storage_identifier": "mcap",
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": file_names,
        "files": [{"path": name, **extent()} for name in file_names],
        **extent(),
        "topics_with_message_count": [
            {
                "message_count": count,
                "topic_metadata": {
                    "name": topic.name,
                    "type": topic.type_name,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": _qos(topic),
                },
            }
            for topic, count in zip(topics, counts, strict=True)
        ],
    }


def _qos(topic: Topic) -> str:
    profile = {
        "history": _KEEP_LAST,
        "depth": 1 if topic.is_latched else 10,
        "reliability": _RELIABLE,
        "durability": _TRANSIENT_LOCAL if topic.is_latched else _VOLATILE,
        "liveliness": _AUTOMATIC,
        **{name: dict(_FOREVER) for name in ("deadline", "lifespan", "liveliness_lease_duration")},
        "avoid_ros_namespace_conventions": False,
    }
    return yaml.safe_dump([profile])
