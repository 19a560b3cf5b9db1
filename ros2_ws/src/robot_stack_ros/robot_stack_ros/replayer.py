"""The node that plays an episode on the arm."""

from robot_stack.data.episode import Episode
from robot_stack.operate.replay import ReplaySession
from robot_stack_ros.link import Link
from robot_stack_ros.session import drive, progress_printer


def run(link: Link) -> None:
    job = link.run.replay
    assert job is not None
    session = ReplaySession(Episode.open(job.episode), job.speed, progress_printer(link.run))
    drive(link, lambda equipment: session, ())
