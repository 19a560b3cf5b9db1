"""Chooses a bag's topics for the state, the action and the cameras, unless the user has named them."""

import re
from dataclasses import dataclass

from robot_stack.core.errors import InputError, check_choice
from robot_stack.datasets import ros_messages
from robot_stack.datasets.importers.hdf5_cameras import names_for
from robot_stack.datasets.importers.keys import Keys, ask_for
from robot_stack.datasets.importers.rosbag.survey import Survey, Topic

_USUAL = (
    (["arm/joint_states"], ["arm/sent_commands"]),  # robot-stack
    (["puppet/joint_left", "puppet/joint_right"], ["master/joint_left", "master/joint_right"]),  # Cobot Magic
    *(  # piper_ros, whose launch files make /joint_states a command. A leader on the bus is `joint_ctrl`.
        ([state], [command])
        for state in ("joint_states_single", "joint_states_feedback")
        for command in ("joint_ctrl_single", "joint_ctrl", "joint_states")
    ),
)
"""The ends of the names of the state's topics and the action's, in the order in which they are tried."""
_STREAM = re.compile(
    r"/(colou?r|rgb|depth|aligned_depth_to_color|image(_raw|_rect|_color)*|compressed)(/.*)?$"
)


@dataclass(frozen=True)
class Camera:
    colour: Topic
    depth: Topic | None


def joint_topics(survey: Survey, keys: Keys) -> tuple[list[Topic], list[Topic]]:
    """The topics of the state, and those of the action."""
    if not (numbers := survey.holding("numbers")):
        raise InputError(
            "it has no topic with joint positions, such as a sensor_msgs/JointState; leave it out."
            if survey.topics
            else "it has no messages; leave it out."
        )
    states = [_named(key, "--state-key", numbers) for key in keys.state]
    actions = [_named(key, "--action-key", numbers) for key in keys.action]
    for state_ends, action_ends in _USUAL:
        usual_states, usual_actions = _ending(state_ends, numbers), _ending(action_ends, numbers)
        if usual_states and usual_actions and states in ([], usual_states) and not _all_zero(usual_actions):
            states, actions = usual_states, actions or usual_actions
    if not states:
        joints = [each for each in numbers if each.type_name == ros_messages.JOINT_STATE]
        measured = [each for each in joints if each not in actions] or joints
        states = _ending(["joint_states_single"], joints) or (measured if len(measured) == 1 else [])
    if not states:
        flags = "--state-key" if actions else "--state-key and --action-key"
        raise InputError(f"its topics do not say which is the state; {ask_for(flags, survey.candidates())}")
    if not actions:
        raise InputError(
            f"it has no usual topic of commands; {ask_for('--action-key', survey.candidates())} If none were "
            f"recorded, give --action-key {states[0].name}, and each action will be the next state."
        )
    return states, actions


def cameras(survey: Survey, keys: Keys) -> dict[str, Camera]:
    """By name. Of a camera's raw and compressed topics, the one with more frames is taken."""
    images, depths = survey.holding("images"), survey.holding("depth")
    named = [_named(key, "--image-key", [*images, *depths]) for key in keys.image]
    visible = [each for each in images if "infra" not in each.name] or images
    fullest = {_place(each): each for each in sorted(visible, key=lambda each: (len(each), -len(each.name)))}
    colours = [each for each in named if each in images] or [
        each for each in visible if each in fullest.values()
    ]
    aligned = sorted((each for each in depths if "aligned_depth_to_color" in each.name), key=len)
    depth_of = {_place(each): each for each in (*aligned, *(each for each in named if each in depths))}
    by_place = {_place(each): each for each in colours}
    by_path = by_place if len(by_place) == len(colours) else {each.name: each for each in colours}
    return {
        name: Camera(by_path[path], depth_of.get(_place(by_path[path])))
        for name, path in names_for(list(by_path)).items()
    }


def _place(topic: Topic) -> str:
    """What a camera's topics have in common: `/camera/top` for `/camera/top/color/image_raw`."""
    return _STREAM.sub("", topic.name) or "/camera"


def _named(key: str, flag: str, topics: list[Topic]) -> Topic:
    by_name = {each.name: each for each in topics}
    name = key if key in by_name else f"/{key.lstrip('/')}"
    if not by_name:
        raise InputError(f"it holds nothing that {flag} could name; leave that option out.")
    check_choice(flag, "topic", name, by_name)
    return by_name[name]


def _ending(ends: list[str], topics: list[Topic]) -> list[Topic]:
    """The one topic that has each ending, or none unless there is exactly one for each."""
    found = [[each for each in topics if f"/{each.name}".endswith(f"/{end}")] for end in ends]
    return [each[0] for each in found] if all(len(each) == 1 for each in found) else []


def _all_zero(topics: list[Topic]) -> bool:
    """piper_ros publishes zeros as the leader's commands when there is no leader."""
    return not any(any(positions) for each in topics for _, positions in each.numbers.values())
