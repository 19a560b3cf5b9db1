"""Turns topics of joint positions into columns, by the joints' names and not by their order in a message."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats, Integers
from robot_stack.datasets.importers.rosbag.survey import Topic
from robot_stack.datasets.importers.source_episode import Trajectory, in_numeric_order
from robot_stack.datasets.measurements import latest_rows

_PIPER_ROS_JOINTS = {f"joint{number}" for number in range(1, 9)}
_WIDEST_M = 0.105


def times_when_complete(topic: Topic, times_ns: Integers) -> Integers:
    """The times from the message by which every joint has had a position. Some messages name only a few."""
    return times_ns[max(_readings(topic, name)[0][0] for name in topic.numbers) :]


def trajectory(
    what: str,
    topics: Sequence[Topic],
    times_ns: Mapping[str, Integers],
    instants_ns: Integers,
    repairs: list[str],
) -> Trajectory:
    """Each joint's latest position at each instant. Several topics are joined side by side."""
    columns: dict[str, Floats] = {}
    for topic in topics:
        sampled = {}
        for name in _in_order(list(topic.numbers)):
            rows, positions = _readings(topic, name)
            sampled[name] = positions[latest_rows(times_ns[topic.name][rows], instants_ns)]
            if len(rows) < len(topic.numbers[name][0]):
                repairs.append(f"{name} is NaN in places on {topic.name}, so it keeps its last value there")
        if (
            sampled.keys() == _PIPER_ROS_JOINTS
            and np.abs([sampled["joint7"], sampled["joint8"]]).max() < _WIDEST_M
        ):
            sampled["gripper"] = sampled.pop("joint7") - sampled.pop("joint8")
            repairs.append(f"{topic.name} has two fingers, so the gripper's width is joint7 minus joint8")
        prefix = f"{topic.name.lstrip('/')}/" if len(topics) > 1 else ""
        columns |= {prefix + name: values for name, values in sampled.items()}
    return Trajectory.of(what, np.column_stack(list(columns.values())), list(columns))


def in_order_of(states: Trajectory, actions: Trajectory) -> Trajectory:
    """The actions with their columns in the states' order, if they name the same joints."""
    if sorted(states.columns) != sorted(actions.columns):
        return actions
    return actions.only([actions.columns.index(name) for name in states.columns])


def _readings(topic: Topic, joint: str) -> tuple[Integers, Floats]:
    """Which messages give the joint a position, and those positions. NaN means that it gives none."""
    rows, positions = map(np.asarray, topic.numbers[joint])
    if not (is_given := ~np.isnan(positions)).any():
        raise InputError(f"{joint} is NaN throughout {topic.name}; name another topic, or leave the bag out.")
    return rows[is_given], positions[is_given]


def _in_order(names: list[str]) -> list[str]:
    """Left arm before right, each by number with its gripper last. Unnumbered joints keep their order."""
    is_numbered = all(re.search(r"\d|grip", name) for name in names)
    ordered = in_numeric_order(names) if is_numbered else names
    return sorted(ordered, key=lambda name: ("right" in name, "grip" in name))
