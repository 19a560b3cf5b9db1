"""Screens a policy for shortcuts with no robot: what moves its path, the instruction or the view?"""

from robot_stack.analysis.probe.plan import ProbePlan, plan_probe
from robot_stack.analysis.probe.results import ProbeResult
from robot_stack.analysis.probe.shifts import probe_policy

__all__ = ["ProbePlan", "ProbeResult", "plan_probe", "probe_policy"]
