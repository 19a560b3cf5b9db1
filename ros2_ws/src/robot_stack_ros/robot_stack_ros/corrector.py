"""The corrector node. A policy drives until a service, a key, a pedal or the console takes over."""

from contextlib import closing

from robot_stack.core.progress import Listener
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.robot.messages import Equipment
from robot_stack.runtime.sessions.correction import CorrectionSession
from robot_stack.runtime.sessions.correction_queue import CorrectionQueue
from robot_stack_ros.evaluator import connect
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import run_session


def run(node: RosNode) -> None:
    job = node.run.corrections
    assert job is not None
    study = Study.open(job.study)
    with study.paths.lock("collect"), closing(connect(job.policy)) as policy:

        def begin(equipment: Equipment, listener: Listener) -> CorrectionSession:
            context = SessionContext(study, node.run.rig, node.run.clock_domain, equipment)
            queue = CorrectionQueue(study, policy.manifest.id, list(map(Cell, job.only)))
            return CorrectionSession(context, job.policy.name, policy, queue, job.rollouts, listener)

        run_session(
            node, begin, ("start", "take_over", "hand_back", "keep", "redo", "accept_view"), study.views
        )
