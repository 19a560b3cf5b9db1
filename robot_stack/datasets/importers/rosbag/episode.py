"""Makes one episode of a bag, by sampling its topics at evenly spaced steps."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from robot_stack.core import ros_images
from robot_stack.core.errors import InputError, and_more
from robot_stack.core.records import parse_record
from robot_stack.core.types import Integers
from robot_stack.datasets import bag_topics
from robot_stack.datasets.exporters.sidecar import FORMAT_VERSION, Sidecar
from robot_stack.datasets.importers import own_exports
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.images import SourceCamera
from robot_stack.datasets.importers.keys import Keys
from robot_stack.datasets.importers.rosbag import joints, roles, timing
from robot_stack.datasets.importers.rosbag.storage import Bag
from robot_stack.datasets.importers.rosbag.survey import Survey, Topic
from robot_stack.datasets.steps import at_rows

BAG = source.SourceFormat("rosbag", "ROS bags", 30)

_MOST_LISTED = 12
_Frame = TypeVar("_Frame")


def read_episode(keys: Keys, location: source.Location) -> source.SourceEpisode:
    survey = Survey.of(location.path)
    repairs = list(survey.bag.repairs())
    sidecar = _sidecar(survey, location)
    measured, commanded = roles.joint_topics(survey, keys)
    cameras = _own_cameras(survey, sidecar, keys) if sidecar else roles.cameras(survey, keys)
    filmed = [topic for each in cameras.values() for topic in (each.colour, each.depth) if topic]
    times = timing.times_ns([*measured, *commanded, *filmed], repairs)
    rate_hz = sidecar.rate_hz if sidecar else _rate_hz(measured, cameras.values(), times)

    def complete(topics: list[Topic]) -> dict[str, Integers]:
        return {each.name: joints.times_when_complete(each, times[each.name]) for each in topics}

    sensors = complete(measured) | {each.name: times[each.name] for each in filmed}
    instants = ahead = timing.instants_ns(sensors, complete(commanded), rate_hz, repairs)
    if measured == commanded:
        instants, ahead = instants[:-1], instants[1:]
        repairs.append("each action is the next state, which lags behind what was commanded")
    states = joints.trajectory("state", measured, times, instants, repairs)
    actions = joints.in_order_of(states, joints.trajectory("action", commanded, times, ahead, repairs))
    instruction = _instruction(survey, repairs)
    recording = source.SourceEpisode(
        location=location,
        layout=BAG,
        states=states,
        actions=actions,
        cameras={name: _camera(survey.bag, each, times, instants) for name, each in cameras.items()},
        control_mode="unknown" if keys.action else "joint_position",
        fingerprint=source.fingerprint(
            states, actions, [instruction.encode(), *(each.first_digest for each in filmed)]
        ),
        rate_hz=rate_hz,
        instruction=instruction,
        notes=_notes(survey, measured, commanded, filmed),
        repairs=tuple(dict.fromkeys(repairs)),
    )
    if sidecar is None:
        return recording
    if not sidecar.episodes[0].describes(actions.values):
        raise InputError(
            "its actions are not those that robot-stack exported, so the bag was edited or cut off, or "
            f"--action-key names others; export it again, or take {bag_topics.SIDECAR} out of it."
        )
    return own_exports.restored(recording, sidecar, sidecar.episodes[0])


def _sidecar(survey: Survey, location: source.Location) -> Sidecar | None:
    """What robot-stack's export says of the episode, if the bag is one."""
    topic = survey.topics.get(bag_topics.SIDECAR)
    if topic is None or not topic.texts:
        return None
    return parse_record(Sidecar, topic.texts[0].encode(), location.path, version=FORMAT_VERSION)


def _own_cameras(survey: Survey, sidecar: Sidecar, keys: Keys) -> dict[str, roles.Camera]:
    """By image slot, as in the other formats of export."""
    if keys.image:
        raise InputError("it is a robot-stack export, whose cameras are known; leave out --image-key.")
    return {
        slot: roles.Camera(colour, survey.topics.get(bag_topics.depth(name)))
        for slot, name in bag_topics.camera_names(sidecar.episodes[0].image_slots).items()
        if (colour := survey.topics.get(bag_topics.colour(name)))
    }


def _rate_hz(measured: list[Topic], cameras: Iterable[roles.Camera], times: Mapping[str, Integers]) -> float:
    """The fastest camera's rate, or without cameras the state's."""
    topics = [each.colour for each in cameras] or measured
    rate_hz = max(timing.rate_hz(times[each.name]) for each in topics)
    if not rate_hz:
        raise InputError(
            f"{topics[0].name} has under one message a second; name other topics, or leave it out."
        )
    return min(rate_hz, source.FASTEST_HZ)


def _instruction(survey: Survey, repairs: list[str]) -> str:
    texts = [
        text for each in survey.holding("text") if each.name != bag_topics.SIDECAR for text in each.texts
    ]
    if len(set(texts)) > 1:
        repairs.append("there are several instructions, so the first is used")
    return texts[0].strip() if texts else ""


def _camera(
    bag: Bag, camera: roles.Camera, times: Mapping[str, Integers], instants: Integers
) -> SourceCamera:
    colour_ns = times[camera.colour.name]
    rows = timing.nearest_rows(colour_ns, instants)
    images = partial(_frames, bag, camera.colour.name, rows, ros_images.to_jpeg)
    if camera.depth is None:
        return SourceCamera(images)
    depth_rows = timing.nearest_rows(times[camera.depth.name], colour_ns[rows])
    return SourceCamera(images, partial(_frames, bag, camera.depth.name, depth_rows, ros_images.to_depth_mm))


def _frames(
    bag: Bag, topic: str, rows: Integers, convert: Callable[[Any], _Frame]
) -> Generator[_Frame, None, None]:
    with closing(bag.messages()) as messages:
        for message in at_rows((each for each in messages if each.topic == topic), rows.tolist()):
            try:
                yield convert(message.decode())
            except ros_images.DamagedImageError as error:
                raise InputError(f"on {topic}, {error} Give --no-video, or leave the bag out.") from None


def _notes(
    survey: Survey, measured: list[Topic], commanded: list[Topic], filmed: list[Topic]
) -> tuple[str, ...]:
    def listed(topics: list[Topic]) -> str:
        return ", ".join(each.name for each in topics[:_MOST_LISTED]) + and_more(len(topics) - _MOST_LISTED)

    used = [*measured, *commanded, *filmed, *survey.holding("text")]
    others = [each for each in survey.topics.values() if each not in used and each.name != bag_topics.TAGS]
    return (
        f"The state is {listed(measured)}, and the action is {listed(commanded)}.",
        *([f"These topics are not imported: {listed(others)}."] if others else []),
    )
