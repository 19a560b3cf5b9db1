"""Probes policies through the wire protocol, one at a time, so that only one model is in memory."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from robot_stack.analysis.probe import ProbePlan, ProbeResult, plan_probe, probe_policy
from robot_stack.analysis.report.probe import probe_chart
from robot_stack.core.files import write_atomically
from robot_stack.core.progress import Listener
from robot_stack.datasets.manifest import read_checkpoint_manifest
from robot_stack.datasets.study import Study
from robot_stack.policies.protocol import Policy
from robot_stack.runtime.launch.planning import policy_addresses
from robot_stack.runtime.launch.run import PolicyAddress
from robot_stack.runtime.sessions.trial_schedule import check_interface
from robot_stack.workflows.serving_check import connect_policy


def probe_policies(
    study: Study,
    policies: Sequence[str],
    manifests: Sequence[str],
    stage: Callable[[str], AbstractContextManager[Listener]],
) -> tuple[ProbePlan, dict[str, ProbeResult], Path | None]:
    """Each policy is `NAME=URL`, or the bare name of one of the study's checkpoints."""
    addresses = policy_addresses(study, policies, manifests)
    plan = plan_probe(study.store)
    for address in addresses:  # This reports a mistake before any slow policy is probed.
        _check(address, plan)
    results = {}
    for address in addresses:
        with stage(f"Probe {address.name}") as listener, _connect(address) as policy:
            results[address.name] = probe_policy(policy, plan, listener)
    chart = study.paths.reports / "probe.png"
    try:
        write_atomically(chart, probe_chart(plan, results))
    except OSError:  # The results may have taken minutes, so they are still returned.
        return plan, results, None
    return plan, results, chart


def _connect(address: PolicyAddress) -> AbstractContextManager[Policy]:
    source, manifest = (address.checkpoint, None) if address.checkpoint else (address.url, address.manifest)
    return connect_policy(str(source), manifest)


def _check(address: PolicyAddress, plan: ProbePlan) -> None:
    """Checks a policy's manifest without loading it."""
    if address.checkpoint:
        manifest = read_checkpoint_manifest(address.checkpoint)
    else:
        with _connect(address) as policy:
            manifest = policy.manifest
    check_interface(address.name, manifest, plan.image_slots)
