from contextlib import closing

import numpy as np
import pytest
from board_views import CAMERAS, GRIP, LENS, flanges, held
from scipy.spatial.transform import Rotation
from standard_arm import HOME, LOWER_LIMITS, UPPER_LIMITS, link_frames, tool_pose

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.drivers.mujoco.board import showing_poses, waving_poses
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.config.viewpoint import Viewpoint
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.models import MODELS, PIPER
from robot_stack.vision.calibration.boards import DEFAULT_BOARD, BoardDetector
from robot_stack.vision.calibration.geometry import to_frame
from robot_stack.vision.calibration.hand_eye import fit_hand_eye, is_new_pose, shortfall

pytestmark = pytest.mark.heavy


def fit_joints(optics, views, arm=PIPER, **options):
    return fit_hand_eye(optics, [(arm.flange_pose(joints), seen) for joints, seen in views], **options)


def miss(found, truth):
    step = np.linalg.inv(truth.camera_to_base) @ found.camera_to_base
    return np.linalg.norm(step[:3, 3]), np.degrees(Rotation.from_matrix(step[:3, :3]).magnitude())


@pytest.mark.parametrize("name", CAMERAS)
def test_the_simulator_is_calibrated_from_its_images(shown, name):
    poses, images = shown[name]
    fit = fit_joints(
        CAMERAS[name], list(zip(poses, map(BoardDetector(DEFAULT_BOARD).find, images), strict=True))
    )
    assert np.less(miss(fit.calibration, CAMERAS[name]), (0.001, 0.1)).all()
    assert (fit.views, fit.cautions, shortfall(flanges(poses))) == (16, (), None)
    assert all(is_new_pose(pose, flanges(poses)[:index]) for index, pose in enumerate(flanges(poses)))


@pytest.mark.parametrize("name", CAMERAS)
def test_the_scripted_motions_are_safe(shown, name):
    route = np.array([HOME, *shown[name][0], *waving_poses(PIPER, DEFAULT_BOARD, CAMERAS[name]), HOME])
    assert np.minimum(route - LOWER_LIMITS, UPPER_LIMITS - route)[:, :6].min() > np.radians(3)
    card = GRIP @ np.transpose([(x, y, 0, 1) for x in (-0.012, 0.162) for y in (-0.012, 0.252)])
    for joints in np.linspace(route[:-1], route[1:], 40).reshape(-1, 7):
        assert min(tool_pose(joints)[2, 3], *(link_frames(joints)[-1] @ card)[2]) > 0.05


@pytest.mark.parametrize("model", ["piper", "piper_x"])
def test_a_wrist_camera_is_calibrated_from_a_board_on_the_table(model):
    arm, other = MODELS[model], MODELS["piper_x" if model == "piper" else "piper"]
    truth, detector = Viewpoint().on_wrist(arm, 640, 480), BoardDetector(DEFAULT_BOARD)
    poses, board = showing_poses(arm, DEFAULT_BOARD, truth), {"board": DEFAULT_BOARD, "board_on_table": True}
    with closing(Renderer(truth, arm)) as renderer:
        images = [renderer.draw(Snapshot(joints=pose, objects={}, scene=None, **board)) for pose in poses]
    views = [
        (pose, seen) for pose, image in zip(poses, images, strict=True) if (seen := detector.find(image))
    ]
    fit = fit_joints(truth.optics, views, arm, on_wrist=True)
    assert np.less(miss(fit.calibration.at(np.eye(4)), truth.at(np.eye(4))), (0.001, 0.1)).all()
    assert fit.cautions == ()
    with pytest.raises(RobotStackError, match="`mount`"):
        fit_joints(truth.optics, views, arm)
    with pytest.raises(RobotStackError, match=r"`arm\.model`"):
        fit_joints(truth.optics, views, other, on_wrist=True)


def test_a_camera_that_looks_away_cannot_be_shown_the_board():
    with pytest.raises(InputError, match="cannot show"):
        showing_poses(
            PIPER, DEFAULT_BOARD, SIM_RIG.cameras["left"].model_copy(update={"aim_m": (2, 2, 1)}).calibration
        )


def test_the_board_leaves_no_trace_in_later_images(poses):
    bare = Snapshot(joints=poses[0], objects={}, scene=None)
    with closing(Renderer(SIM_RIG.calibration["left"])) as renderer:
        before = renderer.draw(bare)
        assert (renderer.draw(bare.model_copy(update={"board": DEFAULT_BOARD})) != before).any()
        assert (renderer.draw(bare) == before).all()


def test_hand_eye_bears_a_real_arms_errors_and_an_outlier_pose(poses, rng):
    views = [(pose + rng.normal(0, np.radians(0.15), 7), held(pose, rng)) for pose in poses]
    views[5] = (poses[5] + 0.05, views[5][1])
    fit = fit_joints(LENS, views)
    assert np.less(miss(fit.calibration, LENS), (0.01, 1)).all()
    assert (fit.views, fit.calibration.distortion) == (15, LENS.distortion)
    assert "Left out 1 of 16" in fit.cautions[0]


def test_poor_poses_are_refused(poses, rng):
    for taken, reason, advice in (
        (poses[:5], "seen in 5 pose", "show 7 more poses"),
        (poses[0] + rng.normal(0, 0.01, (12, 7)), "too little", "turn the gripper further"),
        (poses[0] + np.outer(np.linspace(-0.4, 0.4, 12), np.eye(7)[5]), "one axis", "another axis"),
    ):
        assert advice in shortfall(flanges(taken))
        with pytest.raises(RobotStackError, match=reason):
            fit_joints(LENS, [(pose, held(pose, rng)) for pose in taken])
    assert not is_new_pose(PIPER.flange_pose(poses[3] + 0.01), flanges(poses))


def test_a_slip_a_loose_grip_and_a_shrunk_print_are_told_apart(poses, rng):
    slipped = GRIP @ to_frame(np.array([0, 0, 0.03, 0.008, 0, 0]))
    for reason, detections in {
        "slipped": [held(pose, rng, GRIP if index < 9 else slipped) for index, pose in enumerate(poses)],
        "disagree by": [held(pose, rng, GRIP @ to_frame(rng.normal(0, 0.012, 6))) for pose in poses],
        r"squares are 9[56]\.\d%": [held(pose, rng, scale=0.96) for pose in poses],
    }.items():
        with pytest.raises(RobotStackError, match=reason):
            fit_joints(LENS, list(zip(poses, detections, strict=True)))
