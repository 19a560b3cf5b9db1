"""The collector node. Services, keys, a pedal or the console start, keep and redo its episodes."""

from robot_stack.core.progress import Listener
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.robot.messages import Equipment
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import run_session


def run(node: RosNode) -> None:
    job = node.run.collection
    assert job is not None
    study = Study.open(job.study)

    def begin(equipment: Equipment, listener: Listener) -> CollectionSession:
        context = SessionContext(study, node.run.rig, node.run.clock_domain, equipment)
        return CollectionSession(context, auto=job.auto, count=job.count, listener=listener)

    with study.paths.lock("collect"):
        run_session(node, begin, ("start", "keep", "redo", "accept_view"), study.views)
