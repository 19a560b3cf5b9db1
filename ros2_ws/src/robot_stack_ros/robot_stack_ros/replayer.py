"""The node that plays an episode on the arm."""

from robot_stack.datasets.lookup import open_in_study
from robot_stack.runtime.sessions.replay import ReplaySession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import run_session


def run(node: RosNode) -> None:
    job = node.run.replay
    assert job is not None
    episode = open_in_study(job.episode)
    run_session(node, lambda equipment, listener: ReplaySession(episode, job.speed, listener))
