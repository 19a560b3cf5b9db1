"""Imports ROS bags, one episode for each. storage.py reads the files, and episode.py makes steps of them."""

from functools import partial
from pathlib import Path

from robot_stack.core import extras
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers.keys import Candidate, Keys
from robot_stack.datasets.importers.rosbag import layout

SUFFIXES = layout.SUFFIXES


def matches(path: Path) -> bool:
    return layout.is_bag(path)


def candidates(path: Path) -> list[Candidate]:
    extras.require("bags")
    from robot_stack.datasets.importers.rosbag.survey import Survey

    return Survey.of(path).candidates()


def episodes(location: source.Location, keys: Keys) -> list[source.ListResult]:
    extras.require("bags")
    from robot_stack.datasets.importers.rosbag.episode import read_episode

    return [source.ListedEpisode(location, partial(read_episode, keys))]
