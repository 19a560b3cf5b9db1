"""Puts a bag's topics on one clock, and chooses the instants of the episode's steps."""

from collections.abc import Mapping, Sequence

import numpy as np

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.errors import InputError
from robot_stack.core.types import Integers
from robot_stack.datasets.importers.rosbag.survey import Topic
from robot_stack.datasets.importers.source_episode import check_shape

_SAME_CLOCK_NS = to_ns(0.25)
"""How much two topics' delays may differ before they are taken to be on different clocks."""
_LONGEST_PAUSE_S = 2
_NOTABLE_S = 0.2
_LOST = 1.75
"""An interval of this many periods has lost a message."""


def times_ns(topics: Sequence[Topic], repairs: list[str]) -> dict[str, Integers]:
    """When each message of each topic was measured: its header's stamp, or else when it was received."""
    stamps = {each.name: np.array(each.stamps_ns) for each in topics}
    delays = {
        each.name: float(np.median(np.array(each.received_ns) - stamps[each.name]))
        for each in topics
        if _advances(stamps[each.name])
    }
    if delays.keys() == stamps.keys() and np.ptp(list(delays.values())) <= _SAME_CLOCK_NS:
        return stamps  # One clock, which need not be the recorder's.
    for topic in {each.name: each for each in topics}.values():
        if abs(delays.get(topic.name, np.inf)) > _SAME_CLOCK_NS:
            fault = "stamps on another clock" if topic.name in delays else "no usable stamps"
            repairs.append(f"{topic.name} has {fault}, so the times at which it was received are used")
            stamps[topic.name] = _received_ns(topic)
    return stamps


def rate_hz(times: Integers) -> float:
    """The rate at which a topic was sent, to a whole number. Lost messages do not lower it."""
    intervals = np.diff(times)
    if not intervals.any():
        return 0
    usual_ns = np.median(intervals)
    comes_in_bursts = usual_ns < intervals.mean() / 4
    periods = len(intervals) if comes_in_bursts else np.rint(intervals / usual_ns).sum()
    return round(float(NS_PER_S * periods / intervals.sum()))


def instants_ns(
    sensors: Mapping[str, Integers], commands: Mapping[str, Integers], rate: float, repairs: list[str]
) -> Integers:
    """Evenly spaced, from when all topics have begun until a sensor ends. A command holds until the next."""
    every, period_ns = {**sensors, **commands}, to_ns(1 / rate)
    late, early = (
        max(every, key=lambda name: every[name][0]),
        min(sensors, key=lambda name: sensors[name][-1]),
    )
    start_ns, end_ns = every[late][0], sensors[early][-1]
    if end_ns <= start_ns:
        raise InputError(
            f"{early} ends before {late} has begun, or as it does; name other topics, or leave the bag out."
        )
    if (lost_s := (start_ns - min(each[0] for each in sensors.values())) / NS_PER_S) > max(
        _NOTABLE_S, 1 / rate
    ):
        repairs.append(f"the first {lost_s:.1f} s are left out, as {late} had not begun")
    if (lost_s := (max(each[-1] for each in sensors.values()) - end_ns) / NS_PER_S) > max(
        _NOTABLE_S, 1 / rate
    ):
        repairs.append(f"the last {lost_s:.1f} s are left out, as {early} had ended")
    for name, times in sensors.items():
        during = (times[1:] > start_ns) & (times[:-1] < end_ns)
        _check_pause(
            name, np.diff(times)[during].max() / NS_PER_S, min(rate, rate_hz(times) or rate), repairs
        )
    for name, times in commands.items():
        if (held_s := (end_ns - times[-1]) / NS_PER_S) > _LONGEST_PAUSE_S:
            repairs.append(f"{name} ends {held_s:.0f} s early, so its last command holds from then on")
    steps = int((end_ns - start_ns) // period_ns + 1)
    check_shape("the bag", (steps, 1))
    return np.asarray(start_ns + period_ns * np.arange(steps))


def nearest_rows(times: Integers, instants: Integers) -> Integers:
    """For each instant, the row whose time is closest to it."""
    return np.searchsorted(times[:-1] + np.diff(times) // 2, instants)


def _check_pause(topic: str, pause_s: float, rate: float, repairs: list[str]) -> None:
    if pause_s > _LONGEST_PAUSE_S:
        raise InputError(
            f"{topic} pauses for {pause_s:.1f} s, so the bag holds several episodes or has lost part of one; "
            "cut it with `ros2 bag convert`, import its files one by one, or name other topics."
        )
    if pause_s > _LOST / rate:
        repairs.append(f"{topic} pauses for up to {pause_s:.1g} s, so steps there repeat a message")


def _advances(stamps: Integers) -> bool:
    return bool(stamps.min() > 0 and (np.diff(stamps) >= 0).all() and (len(stamps) == 1 or np.ptp(stamps)))


def _received_ns(topic: Topic) -> Integers:
    received = np.array(topic.received_ns)
    ordered = np.maximum.accumulate(received)
    if (back_ns := (ordered - received).max()) > _SAME_CLOCK_NS:
        raise InputError(
            f"the time of {topic.name} jumps back by {back_ns / NS_PER_S:.1f} s, so its messages cannot be "
            "put in order; import the bag's files one by one, or leave it out."
        )
    return np.asarray(ordered)
