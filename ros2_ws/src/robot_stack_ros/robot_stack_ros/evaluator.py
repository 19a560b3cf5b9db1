"""The evaluator node. It reaches each policy over openpi's protocol."""

from contextlib import ExitStack, closing

from robot_stack.data.manifest import read_manifest
from robot_stack.data.study import Study
from robot_stack.data.take import Sitting
from robot_stack.evaluate.session import EvaluationSession
from robot_stack.graph.run import PolicyAddress
from robot_stack.policy.client import RemotePolicy
from robot_stack.robot.messages import Equipment
from robot_stack_ros.link import START_TIMEOUT_S, Link
from robot_stack_ros.session import drive, reach_operator


def run(link: Link) -> None:
    job = link.run.evaluation
    assert job is not None
    study = Study.open(job.study)
    with study.exclusively("evaluate"), reach_operator(link.run) as (listener, desk), ExitStack() as stack:
        policies = {each.name: stack.enter_context(closing(_connect(each))) for each in job.policies}

        def begin(equipment: Equipment) -> EvaluationSession:
            sitting = Sitting(study, link.run.rig, link.run.clock_domain, equipment)
            return EvaluationSession(sitting, policies, listener)

        drive(link, begin, ("start", "success", "failure", "redo", "accept_view"), study.views, desk)


def _connect(address: PolicyAddress) -> RemotePolicy:
    manifest = read_manifest(address.manifest) if address.manifest else None
    patience_s = START_TIMEOUT_S / 2 if address.checkpoint else 0  # A server of our own is still starting.
    return RemotePolicy(address.url, manifest, patience_s=patience_s)
