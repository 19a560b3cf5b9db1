"""Passes the arm from one source of commands to another in the middle of an episode, with no jump."""

import math
from collections.abc import Iterator

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import ArmCommand, Fault
from robot_stack.robot.grasp import CLOSING_M
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import EpisodeRequest
from robot_stack.runtime.coroutines import Steps
from robot_stack.runtime.preparation import RigState

NEAR_RAD = math.radians(15)
"""How far a leader's joint may be from the arm's. The difference stays as an offset, and moves nothing."""
_STEADY_RAD, _STEADY_NS = 0.02, to_ns(0.3)
_REPEAT_NS = to_ns(2)


def hand_over(state: RigState, request: EpisodeRequest) -> Steps:
    """Waits until the arm has braked to a hold, and then has it follow the request's source from there."""
    arm, by_leader = state.arm, request.source == "teleop" and not state.by_hand
    yield from arm.call(ArmCommand(action="rest"))
    yield from arm.settle()
    yield  # The last setpoint may arrive a turn after the status.
    state.request = request
    if by_leader:
        yield from _wait_for_leader(state)
    else:
        state.target = state.setpoint
    if refusal := (
        yield from arm.call(ArmCommand(action="follow", source=request.source, relative=by_leader))
    ):
        fault = Fault(cause=f"it could not be handed over. {refusal.removesuffix('.')}")
        yield from arm.call(ArmCommand(action="stop", fault=fault))
    yield from arm.settle()


def _wait_for_leader(state: RigState) -> Steps:
    """Waits until the leader is held still near the arm's pose, so that one swung past it takes nothing."""
    timer, said = state.timer, ""
    anchor, since_ns, said_ns = state.setpoint, timer.now_ns, timer.now_ns - _REPEAT_NS
    while True:
        leader = state.leader
        if leader is None:
            state.guidance = "Move the leader and its trigger a little."
        elif gaps := ", ".join(_gaps(leader, state.setpoint)):
            state.guidance = f"Bring the leader to the arm's pose: {gaps}."
        else:
            state.guidance = "Hold the leader still."
        if leader is None or gaps or np.abs(leader - anchor)[:6].max() > _STEADY_RAD:
            anchor, since_ns = anchor if leader is None else leader, timer.now_ns
        elif timer.now_ns - since_ns >= _STEADY_NS:
            return
        if state.guidance != said and timer.now_ns - said_ns >= _REPEAT_NS:
            said, said_ns = state.guidance, timer.now_ns
            state.prompt.say(said)
        yield


def _gaps(leader: Joints, arm: Joints) -> Iterator[str]:
    """The trigger must match too, or the gripper would drop what it holds."""
    *angles, width_m = arm - leader
    for name, angle in zip(JOINT_NAMES, angles, strict=False):
        if abs(angle) > NEAR_RAD:
            yield f"{name} {math.degrees(angle):+.0f}°"
    if math.isnan(width_m):
        yield "move the trigger a little"
    elif abs(width_m) > CLOSING_M:
        yield f"{'open' if width_m > 0 else 'close'} the trigger by {1000 * abs(width_m):.0f} mm"
