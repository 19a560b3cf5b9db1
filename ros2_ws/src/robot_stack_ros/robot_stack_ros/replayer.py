"""The node that plays an episode on the arm."""

from robot_stack.datasets.episode import EpisodeFile
from robot_stack.runtime.sessions.replay import ReplaySession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import run_session


def run(node: RosNode) -> None:
    job = node.run.replay
    assert job is not None
    episode = EpisodeFile.open(job.episode)
    run_session(node, lambda equipment, listener: ReplaySession(episode, job.speed, listener))
