import numpy as np
import pytest
from standard_arm import HOME, link_frames, solve_ik, tool_pose

from robot_stack.robot.kinematics import UnreachableError


def test_the_flange_at_zero_is_where_the_vendor_puts_it():
    flange = link_frames(np.zeros(7))[-1]
    assert flange[:3, 3] == pytest.approx([0.05613, 0, 0.21327], abs=1e-5)
    assert np.degrees(np.arccos(flange[2, 2])) == pytest.approx(85)


def test_a_pose_out_of_reach_is_refused():
    goal = tool_pose(HOME)
    goal[0, 3] = 1.5
    with pytest.raises(UnreachableError):
        solve_ik(goal, HOME)
