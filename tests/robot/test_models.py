"""The table of arm models, and what a rig file makes of it."""

import numpy as np
import pytest
from helpers import ROOT, write_piper_rig

from robot_stack.core.errors import InputError
from robot_stack.drivers.rig_file import load_rig
from robot_stack.robot.calibration import look_at
from robot_stack.robot.config.measured import HandEye
from robot_stack.robot.jog import Jog
from robot_stack.robot.models import MODELS, PIPER
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.robot.safety.workspace import Workspace

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.fixture
def rig_with(tmp_path):
    return lambda **arm: load_rig(str(write_piper_rig(tmp_path / "rig.yaml", arm=arm, emulation=False)))


@each_model
def test_every_gripper_points_the_same_way_at_home_and_parked(model):
    for pose in ("home_rad", "park_rad"):
        ours, standard = (each.tool_pose(np.array(getattr(each, pose))) for each in (model, PIPER))
        assert ours[:3, :3] == pytest.approx(standard[:3, :3], abs=1e-3)


@each_model
def test_inverse_kinematics_undoes_forward_kinematics(model):
    for offsets in np.random.default_rng(0).uniform(-0.4, 0.1, (30, 7)):
        goal = model.tool_pose(model.home + offsets)
        assert model.tool_pose(model.solve_ik(goal, model.home)) == pytest.approx(goal, abs=2e-4)


@each_model
def test_jogging_moves_the_tool_of_the_rigs_model_straight(rig_with, model):
    jog = Jog(rig_with(model=model.name).arm, model.home)
    for _ in range(20):
        jog.apply(OperatorInput(twist_m=np.array([0, 0.005, -0.005, 0, 0, 0])), jog.target)
    start, end = model.tool_path(np.array([model.home, jog.target]))
    assert end - start == pytest.approx([0, 0.1, -0.1], abs=1e-3)


@pytest.mark.parametrize("name", ["piper_x", "piper_l"])
def test_poses_that_are_safe_for_the_standard_arm_are_under_the_table_for_another(rig_with, name):
    standard, own = Workspace.of(rig_with().arm), Workspace.of(rig_with(model=name).arm)
    poses = np.random.default_rng(0).uniform(PIPER.lower, PIPER.upper, (5000, 7))
    under = [each for each in poses[MODELS[name].tool_path(poses)[:, 2] < 0] if not standard.breach(each)]
    assert under
    assert all(map(own.breach, under))


def test_a_model_gives_the_defaults_and_the_file_overrides_them(rig_with):
    arm = rig_with(model="piper_x", park_rad=[0, 0, 0, 0.4, 0, 0]).arm
    assert (arm.home_rad[3:5], arm.upper_rad[3:5], arm.park_rad[3]) == ((1.1, 0), (1.553, 1.553), 0.4)
    with pytest.raises(InputError, match="unknown model 'PiPER-X'; did you mean 'piper_x'"):
        rig_with(model="PiPER-X")


def test_a_rig_file_that_names_no_model_keeps_its_limits():
    arm = load_rig(str(ROOT / "tests" / "fixtures" / "piper-v1" / "rig.yaml")).arm
    assert arm.lower_rad == (-2.6179, 0, -2.967, -1.745, -1.22, -2.0944)
    assert arm.upper_rad == (2.6179, 3.14, 0, 1.745, 1.22, 2.0944)


def test_jogging_uses_all_of_a_wider_limit(rig_with):
    for limit_rad in (PIPER.upper_rad[5], 2.9):
        arm = rig_with(upper_rad=[*PIPER.upper_rad[:5], limit_rad]).arm
        jog, axis = Jog(arm, arm.home), PIPER.tool_pose(arm.home)[:3, 2]
        for _ in range(110):
            jog.apply(OperatorInput(twist_m=np.append(np.zeros(3), 0.005 * axis)), jog.target)
        assert limit_rad - 0.05 < jog.target[5] <= limit_rad


def test_a_hand_eye_calibration_is_void_on_another_model(rig_with, tmp_path):
    camera = {"device": "made-up-left", "emulated": False, "width": 320, "height": 240}
    calibration = look_at((0.6, 0.4, 0.4), (0.3, 0, 0), 40, 320, 240)
    HandEye(**camera, calibration=calibration, residual_px=1, residual_m=0.002, views=12).save(
        tmp_path, "left"
    )
    assert (list(rig_with().calibration), list(rig_with(model="piper_h").calibration)) == (["left"], [])
