import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.robot.kinematics import (
    HOME,
    UnreachableError,
    link_frames,
    solve_ik,
    tool_pose,
)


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
