"""The evaluator node. It reaches each policy over openpi's protocol."""

from contextlib import ExitStack, closing

from robot_stack.core.progress import Listener
from robot_stack.datasets.manifest import read_manifest
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.policies.protocol import WARM_UP_TIMEOUT_S
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.warm_up import reporting_wait
from robot_stack.robot.messages import Equipment
from robot_stack.runtime.launch.events import report_progress
from robot_stack.runtime.launch.run import PolicyAddress
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import run_session


def run(node: RosNode) -> None:
    job = node.run.evaluation
    assert job is not None
    study = Study.open(job.study)
    with study.paths.lock("evaluate"), ExitStack() as stack:
        policies = {each.name: stack.enter_context(closing(connect(each))) for each in job.policies}

        def begin(equipment: Equipment, listener: Listener) -> EvaluationSession:
            context = SessionContext(study, node.run.rig, node.run.clock_domain, equipment)
            return EvaluationSession.resume(context, policies, listener)

        run_session(node, begin, ("start", "success", "failure", "redo", "accept_view"), study.views)


def connect(address: PolicyAddress) -> RemotePolicy:
    manifest = read_manifest(address.manifest) if address.manifest else None
    patience_s = WARM_UP_TIMEOUT_S if address.checkpoint else 0  # A server of our own is still starting.
    with reporting_wait(f"Loading {address.name}", report_progress):
        return RemotePolicy(address.url, manifest, patience_s=patience_s)
