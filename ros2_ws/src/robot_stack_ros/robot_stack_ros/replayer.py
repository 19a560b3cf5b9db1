"""The node that plays an episode on the arm."""

from robot_stack.datasets.episode import EpisodeFile
from robot_stack.runtime.sessions.replay import ReplaySession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import drive, progress_printer


def run(link: RosNode) -> None:
    job = link.run.replay
    assert job is not None
    session = ReplaySession(EpisodeFile.open(job.episode), job.speed, progress_printer(link.run))
    drive(link, lambda equipment: session, ())
