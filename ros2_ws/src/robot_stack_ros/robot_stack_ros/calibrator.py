"""The node that watches a board in the gripper, to measure a camera's place or its latency."""

from robot_stack.runtime.sessions.calibration import HandEyeSession, LatencySession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import run_session


def run(node: RosNode) -> None:
    job, rig, auto = node.run.calibration, node.run.rig, node.run.is_automatic
    assert job is not None
    kind = LatencySession if job.waving else HandEyeSession
    run_session(node, lambda equipment, listener: kind(rig, job, equipment, listener, auto))
