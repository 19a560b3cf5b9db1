"""Screens a policy for shortcuts on recorded demos, with no robot.

It swaps the instruction or the camera in an observation, and measures how far the predicted path moves. Start
with plan.py, which chooses the requests. results.py sends them and ranks the factors.
"""

from robot_stack.analysis.probe.plan import ProbePlan, plan_probe
from robot_stack.analysis.probe.results import ProbeResult, probe_policy

__all__ = ["ProbePlan", "ProbeResult", "plan_probe", "probe_policy"]
