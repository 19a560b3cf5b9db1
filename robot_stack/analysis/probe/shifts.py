"""Sends the probe's requests, and measures how far each swap moves the gripper's predicted path."""

from collections.abc import Mapping

import numpy as np

from robot_stack.analysis.probe.moments import APPROACH_SHARES, Moment
from robot_stack.analysis.probe.plan import ProbePlan
from robot_stack.analysis.probe.results import ProbeResult
from robot_stack.analysis.probe.swaps import ProbeInput
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.core.types import Floats
from robot_stack.policies.protocol import Policy
from robot_stack.robot.kinematics import tool_path


def probe_policy(policy: Policy, plan: ProbePlan, listener: Listener = ignore) -> ProbeResult:
    distances_mm = []
    for case in plan.cases:
        for moment in case.moments:
            distances_mm.append(_distances_mm(policy, moment, case.swaps))
            listener(Progress(len(distances_mm), len(plan.cases) * len(APPROACH_SHARES)))
    noise_mm, *shifts_mm = np.transpose(distances_mm).reshape(-1, len(plan.cases), len(APPROACH_SHARES))
    swapped = dict(zip(plan.factors, shifts_mm, strict=True))
    return ProbeResult(plan.design, policy.manifest.id, noise_mm, swapped)


def _distances_mm(policy: Policy, moment: Moment, swaps: Mapping[str, ProbeInput]) -> list[float]:
    """The distance between two answers to the recorded observation, and then from those to each swap's."""
    first, second = (_path(policy, moment, ProbeInput.of(moment.demo)) for _ in range(2))
    swapped = (_path(policy, moment, inputs) for inputs in swaps.values())
    shifts = [(_mean_distance_mm(path, first) + _mean_distance_mm(path, second)) / 2 for path in swapped]
    return [_mean_distance_mm(first, second), *shifts]


def _path(policy: Policy, moment: Moment, inputs: ProbeInput) -> Floats:
    """The predicted tool path up to the time of the demo's grasp. After it, all tasks' paths may meet."""
    chunk = policy.infer(moment.observation(inputs, policy.manifest))
    return tool_path(chunk[: max(1, round(moment.until_grasp_s * policy.manifest.rate_hz))])


def _mean_distance_mm(one: Floats, other: Floats) -> float:
    steps = min(len(one), len(other))
    return 1000 * float(np.linalg.norm(one[:steps] - other[:steps], axis=1).mean())
