"""The node that watches a board in the gripper, to measure a camera's place or its latency."""

from robot_stack.runtime.sessions.calibration import HandEyeSession, LatencySession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import drive, progress_printer


def run(link: RosNode) -> None:
    job, listener = link.run.calibration, progress_printer(link.run)
    assert job is not None
    kind = LatencySession if job.waving else HandEyeSession
    drive(link, lambda equipment: kind(link.run.rig, job, equipment, listener, link.run.is_automatic), ())
