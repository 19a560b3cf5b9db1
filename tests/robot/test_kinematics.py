import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.drivers.mujoco.guard import TwinGuard
from robot_stack.robot.kinematics import (
    HOME,
    LOWER_LIMITS,
    UPPER_LIMITS,
    UnreachableError,
    link_frames,
    solve_ik,
    tool_pose,
)
from robot_stack.robot.messages import EpisodeRequest, JointSample

CUE = EpisodeRequest(serial=1, source="policy")
AT_HOME = JointSample(0, HOME)


def test_the_flange_at_zero_is_where_the_vendor_puts_it():
    flange = link_frames(np.zeros(7))[-1]
    assert flange[:3, 3] == pytest.approx([0.05613, 0, 0.21327], abs=1e-5)
    assert np.degrees(np.arccos(flange[2, 2])) == pytest.approx(85)


@given(st.lists(st.floats(-0.4, 0.1), min_size=6, max_size=6))
def test_inverse_kinematics_undoes_forward_kinematics(offsets):
    goal = tool_pose(HOME + np.append(offsets, 0))
    assert tool_pose(solve_ik(goal, HOME)) == pytest.approx(goal, abs=2e-4)


def test_a_pose_out_of_reach_is_refused():
    goal = tool_pose(HOME)
    goal[0, 3] = 1.5
    with pytest.raises(UnreachableError):
        solve_ik(goal, HOME)


@given(st.lists(st.none() | st.lists(st.floats(-20, 20) | st.floats(), min_size=7, max_size=7), max_size=30))
def test_no_commands_get_past_the_limits_or_the_speed(commands):
    guard, before = TwinGuard(max_speed_rad_s=2, period_ns=10**8), HOME
    for command in commands:
        sent = guard.admit(
            CUE, JointSample(0, before), None if command is None else np.array(command)
        ).position
        assert ((sent >= LOWER_LIMITS) & (sent <= UPPER_LIMITS)).all()
        assert np.abs(sent - before)[:6].max() <= 0.2 + 1e-12
        before = sent


@pytest.mark.parametrize("bad", [np.full(7, np.nan), np.zeros(6)])
def test_a_fault_holds_the_measured_pose_and_the_grip_until_the_next_request(bad):
    guard, closing = TwinGuard(3, 10**8), np.append(HOME[:6] + 0.1, 0)
    guard.admit(CUE, AT_HOME, closing)
    guard.admit(CUE, AT_HOME, bad)
    assert guard.admit(CUE, AT_HOME, closing).position.tolist() == [*HOME[:6], 0]
    assert "policy" in guard.fault
    assert (
        guard.admit(EpisodeRequest(serial=2, source="policy"), AT_HOME, closing).position.tolist()
        == closing.tolist()
    )


def test_without_a_source_nothing_moves():
    assert TwinGuard(3, 10**8).admit(EpisodeRequest(), AT_HOME, HOME + 0.1).position.tolist() == HOME.tolist()
