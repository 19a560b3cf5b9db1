"""The node that moves each joint a little, and measures what the arm does."""

from robot_stack.runtime.sessions.arm_check.session import ArmCheckSession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import run_session


def run(node: RosNode) -> None:
    job, rig, auto = node.run.arm_check, node.run.rig, node.run.is_automatic
    assert job is not None
    run_session(
        node, lambda equipment, listener: ArmCheckSession(rig, job.report, equipment, listener, auto=auto)
    )
