import json
import shutil
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import ROOT
from scipy.spatial.transform import Rotation
from standard_arm import HOME, LOWER_LIMITS, UPPER_LIMITS, link_frames, tool_pose

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import decode_jpeg, encode_jpeg
from robot_stack.drivers.mujoco.board import board_to_gripper, showing_poses, waving_poses
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.config.camera_info import read_camera_info
from robot_stack.robot.config.viewpoint import Viewpoint
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.models import MODELS, PIPER
from robot_stack.robot.projection import to_pixels
from robot_stack.vision.calibration import printing
from robot_stack.vision.calibration.boards import DEFAULT_BOARD, BoardDetection, BoardDetector, parse_board
from robot_stack.vision.calibration.geometry import to_frame
from robot_stack.vision.calibration.hand_eye import fit_hand_eye, is_new_pose, shortfall
from robot_stack.vision.calibration.intrinsics import fit_intrinsics
from robot_stack.vision.calibration.latency import fit_latency
from robot_stack.vision.calibration.views import BoardViews, fit_source

pytestmark = pytest.mark.heavy

PHOTOS = ROOT.parent / "shared" / "data" / "charuco_photos"
CAMERAS = {
    name: spec.model_copy(update={"width": 640, "height": 480}).calibration
    for name, spec in SIM_RIG.cameras.items()
}
LENS = CAMERAS["left"].model_copy(update={"distortion": (-0.2, 0.1, 0.001, -0.002, 0.0)})
POINTS_M = np.array([(x, y, 0) for y in range(1, 7) for x in range(1, 5)]) * 0.03
GRIP = board_to_gripper(DEFAULT_BOARD)


def fit_images(board, images):
    collector = BoardViews(board)
    for image in images:
        collector.add(image)
    return collector.fit()


@pytest.fixture(scope="module")
def shown():
    """For each simulated camera, the poses that show it the board, and its images of them."""
    result = {}
    for name, camera in CAMERAS.items():
        poses = showing_poses(PIPER, DEFAULT_BOARD, camera)
        snapshots = [Snapshot(joints=pose, objects={}, scene=None, board=DEFAULT_BOARD) for pose in poses]
        with closing(Renderer(camera)) as renderer:
            result[name] = poses, [decode_jpeg(encode_jpeg(renderer.draw(each))) for each in snapshots]
    return result


@pytest.fixture
def poses(shown):
    return shown["left"][0]


@pytest.fixture
def images(shown):
    return shown["left"][1]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def detection(board_in_camera, rng, noise_px=0.15, scale=1.0):
    pixels = to_pixels(LENS, scale * POINTS_M @ board_in_camera[:3, :3].T + board_in_camera[:3, 3])
    return BoardDetection(np.arange(24), pixels + rng.normal(0, noise_px, pixels.shape), POINTS_M)


def held(joints, rng, grip=GRIP, **options):
    return detection(np.linalg.inv(LENS.camera_to_base) @ link_frames(joints)[-1] @ grip, rng, **options)


def flanges(poses):
    return list(PIPER.flange_pose(np.array(poses)))


def fit_joints(optics, views, arm=PIPER, **options):
    return fit_hand_eye(optics, [(arm.flange_pose(joints), seen) for joints, seen in views], **options)


def miss(found, truth):
    step = np.linalg.inv(truth.camera_to_base) @ found.camera_to_base
    return np.linalg.norm(step[:3, 3]), np.degrees(Rotation.from_matrix(step[:3, :3]).magnitude())


def save_photos(folder, images):
    for index, image in enumerate(images):
        (folder / f"{index:02}.JPG").write_bytes(encode_jpeg(image))
    return folder


def test_a_board_may_be_spelled_loosely():
    assert (
        parse_board(" 5 X 7", "4x4_50", 30, 22) == parse_board("5x7", "Dict_4X4_50", 30, 22) == DEFAULT_BOARD
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("5by7", "4x4_50", 30, 22), "not a board size"),
        (("3x3", "4x4_50", 30, 22), "too few corners"),
        (("5x7", "4x4_5", 30, 22), "did you mean '4x4_50'"),
        (("5x7", "4x4_50", 0.03, 0.022), "in millimetres"),
        (("5x7", "4x4_50", float("nan"), 22), "in millimetres"),
        (("5x7", "4x4_50", 30, 30), "do not suit"),
        (("11x11", "4x4_50", 30, 22), "larger dictionary"),
    ],
)
def test_a_wrong_board_is_refused(arguments, reason):
    with pytest.raises(InputError, match=reason):
        parse_board(*arguments)


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    ("columns", "rows", "legacy"), [(5, 7, False), (5, 6, False), (5, 6, True), (6, 4, True)]
)
def test_corners_are_found_to_a_fraction_of_a_pixel(columns, rows, legacy, inverted):
    pattern = cv2.aruco.CharucoBoard((columns, rows), 60, 44, cv2.aruco.getPredefinedDictionary(0))
    pattern.setLegacyPattern(legacy)
    gray = np.pad(pattern.generateImage((60 * columns, 60 * rows)), 30, constant_values=255)
    gray = cv2.GaussianBlur(~gray if inverted else gray, (5, 5), 1)
    found = BoardDetector(parse_board(f"{columns}x{rows}", "4x4_50", 30, 22)).find(np.dstack([gray] * 3))
    assert len(found.ids) == (columns - 1) * (rows - 1)
    assert found.pixels == pytest.approx(found.points_m[:, :2] * 2000 + 29.5, abs=0.05)


def test_the_committed_board_is_the_default(cli, tmp_path):
    assert cli("calibrate", "board", "--out", tmp_path / "board.pdf").status == 0
    committed = (ROOT / "calibration" / "board.pdf").read_bytes()
    assert (
        (tmp_path / "board.pdf").read_bytes() == committed == printing.to_pdf(printing.lay_out(DEFAULT_BOARD))
    )
    assert "end the name in" in cli("calibrate", "board", "--out", tmp_path / "board.svg").err
    assert "Caution" in cli("calibrate", "board", "--board", "9x9", "--out", tmp_path / "big.pdf").out
    (tmp_path / "folder.pdf").mkdir()
    assert "not a plain file" in cli("calibrate", "board", "--out", tmp_path / "folder.pdf").err


def test_the_printed_board_is_true_to_scale():
    png = printing.to_png(printing.lay_out(DEFAULT_BOARD))
    assert b"pHYs" + (10_000).to_bytes(4, "big") * 2 + b"\x01" in png
    found = BoardDetector(DEFAULT_BOARD).find(cv2.resize(decode_jpeg(png), None, fx=0.5, fy=0.5))
    assert len(found.ids) == 24
    assert np.ptp(found.pixels - found.points_m[:, :2] * 5000, axis=0).max() < 0.1


def test_projection_is_that_of_opencv(rng):
    optics = LENS.model_copy(update={"distortion": tuple(rng.normal(0, 0.1, 8))})
    points = POINTS_M + np.array([0, 0, 0.5])
    expected, _ = cv2.projectPoints(
        points, np.zeros(3), np.zeros(3), optics.matrix, np.array(optics.distortion)
    )
    assert to_pixels(optics, points) == pytest.approx(expected.reshape(-1, 2))


@pytest.mark.parametrize("pattern", ["img_*", "*"])
def test_the_public_photos_agree_with_their_published_fit(tmp_path, pattern):
    if not PHOTOS.exists():
        pytest.skip("the public samples in ../shared are absent")
    for path in PHOTOS.glob(pattern):
        shutil.copy(path, tmp_path)
    fit = fit_source(parse_board("5x7", "6x6_250", 40, 20), tmp_path)
    assert (fit.intrinsics.fx, fit.intrinsics.fy) == pytest.approx((452.5, 456.8), rel=0.02)
    assert fit.residual_px < 0.3
    assert any("of parallel" in caution for caution in fit.cautions)


def test_the_command_fits_photos_and_keeps_what_it_replaces(cli, tmp_path, images):
    save_photos(tmp_path, [*images, np.zeros((90, 90, 3), np.uint8)])
    (tmp_path / "empty.png").touch()
    out = tmp_path / "left cam.yaml"
    out.write_text("theirs")
    (tmp_path / "left cam.yaml.bak").write_text("older")
    report = json.loads(cli("calibrate", "intrinsics", tmp_path, "--out", out, "--json").out)
    optics = read_camera_info(out)
    assert (optics.fx, optics.cx, optics.cy) == pytest.approx((LENS.fx, 319.5, 239.5), abs=3)
    assert report["intrinsics"]["fx"] == optics.fx
    assert report["cautions"][-2:] == [
        "Not readable as images: empty.png.",
        "The board was not found in: 16.JPG.",
    ]
    assert "camera_name: left_cam\n" in out.read_text()
    assert [path.read_text() for path in sorted(tmp_path.glob("*.bak*"))] == ["older", "theirs"]


def test_a_wrong_board_gets_a_hint_and_no_file(cli, tmp_path, images):
    out = save_photos(tmp_path, images[:2]) / "camera.yaml"
    for flag, value in (("--board", "7x5"), ("--dictionary", "5x5_50")):
        result = cli("calibrate", "intrinsics", tmp_path, flag, value, "--out", out)
        assert (result.status, out.exists()) == (1, False)
        assert f"try {'--board 5x7 ' * (flag == '--board')}--dictionary DICT_4X4_250" in result.err


def test_a_video_gives_its_different_frames(tmp_path, images):
    video = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    for image in np.repeat(images[:8], 3, axis=0):
        video.write(image)
    video.release()
    fit = fit_source(DEFAULT_BOARD, tmp_path / "clip.avi")
    assert len(fit.residuals_px) == 8
    assert fit.intrinsics.fx == pytest.approx(LENS.fx, rel=0.01)


def test_the_collector_tells_new_views(images):
    collector = BoardViews(DEFAULT_BOARD)
    assert [collector.add(each) for each in (images[0], images[0], 0 * images[0])] == [
        True,
        False,
        False,
    ]
    assert (collector.enough, collector.shortfall) == (False, "show 14 more views")
    for image in images:
        collector.add(image)
    assert "edges" in collector.shortfall
    for image in images[::2]:
        for x, y in ((-170, -130), (170, -130), (-170, 130), (170, 130)):
            collector.add(cv2.warpAffine(image, np.array([[1.0, 0, x], [0, 1, y]]), (640, 480)))
    assert collector.enough


def test_poor_images_are_refused(images):
    for poor, reason in (
        ([0 * images[0]], "No 5x7 board .* check --board"),
        (images[:2], "only 2 of the images"),
        (images[:1] * 4, "repeat the same view"),
        ([images[0], images[1][:460]], "frame 2 is 640x460, but frame 1 is 640x480"),
    ):
        with pytest.raises(RobotStackError, match=reason):
            fit_images(DEFAULT_BOARD, poor)


def test_wrong_sources_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "a.png").touch()
    for name, reason in (
        ("", "no photo"),
        ("x", "no folder"),
        ("a.png", "single"),
        ("notes.txt", "not a video"),
    ):
        with pytest.raises(InputError, match=reason):
            fit_source(DEFAULT_BOARD, tmp_path / name)


def by_hand(rng, count=15, tilt_rad=0.5, distance_m=0.5, noise_px=0.15):
    spread = np.array([tilt_rad, tilt_rad, 0, 0.12, 0.07, 0.05])
    vectors = np.array([0, 0, 0, -0.075, -0.105, distance_m]) + rng.uniform(-1, 1, (count, 6)) * spread
    return {str(index): detection(to_frame(each), rng, noise_px) for index, each in enumerate(vectors)}


def test_intrinsics_leave_out_a_blurred_and_a_covered_image(rng):
    views = by_hand(rng, 18) | by_hand(rng, 1, noise_px=3)
    fit = fit_intrinsics(views | {"5": replace(views["5"], hidden=0.5)}, 640, 480)
    assert set(views) - set(fit.residuals_px) == {"0", "5"}
    assert abs(fit.intrinsics.fx / LENS.fx - 1) < 3 * fit.focal_error < 0.02
    assert fit.intrinsics.distortion[0] == pytest.approx(-0.2, abs=0.04)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"tilt_rad": 0, "noise_px": 0.03}, "parallel"),
        ({"tilt_rad": 0.06}, "face-on"),
        ({"noise_px": 2}, "miss the fit"),
        ({"count": 3, "distance_m": 2, "noise_px": 0.5}, "uncertain"),
    ],
)
def test_poor_views_are_refused(rng, options, reason):
    with pytest.raises(RobotStackError, match=reason):
        fit_intrinsics(by_hand(rng, **options), 640, 480)


def test_repeated_and_impossible_views_are_refused(rng):
    views = by_hand(rng, 3)
    with pytest.raises(RobotStackError, match="repeat the same 1 view"):
        fit_intrinsics(dict.fromkeys("abcd", views["0"]), 640, 480)
    with pytest.raises(RobotStackError, match="No camera fits"):
        fit_intrinsics(
            {name: BoardDetection(v.ids[:2], v.pixels[:2], POINTS_M[:2]) for name, v in views.items()},
            640,
            480,
        )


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


def wave(poses, rng, latency_s, swing=0.3, period_s=2.0, frames=100, wobble=0.0):
    def joints(time_s):
        return poses[0] + swing * np.sin(time_s * 2 * np.pi / period_s) * np.array([0.5, 0, 0, 0, 0.4, 0, 0])

    epoch_ns, arm_s = 1_800_000_000 * 10**9, np.arange(0, 10, 0.02)
    detections = [
        (
            epoch_ns + round((s + latency_s) * 1e9),
            held(joints(s), rng, GRIP @ to_frame(rng.normal(0, wobble, 6))),
        )
        for s in np.linspace(0, 10, frames)
    ]
    return LENS, [epoch_ns + round(s * 1e9) for s in arm_s], flanges(list(map(joints, arm_s))), detections


@pytest.mark.parametrize("latency_s", [-0.043, 0.0, 0.127])
def test_latency_is_found_with_its_sign(poses, rng, latency_s):
    fit = fit_latency(*wave(poses, rng, latency_s, wobble=0.001))
    assert fit.latency_s == pytest.approx(latency_s, abs=0.003)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"frames": 10}, "a fit needs 20"),
        ({"swing": 0.005}, "hardly moved"),
        ({"latency_s": 0.8}, "clearly best"),
        ({"period_s": 0.4, "wobble": 0.002}, "clearly best"),
        ({"swing": 0.6, "wobble": 0.012}, "still disagree"),
    ],
)
def test_a_poor_wave_is_refused(poses, rng, options, reason):
    with pytest.raises(RobotStackError, match=reason):
        fit_latency(*wave(poses, rng, **{"latency_s": 0.05} | options))


def test_each_state_needs_a_stamp():
    with pytest.raises(InputError, match="one for each"):
        fit_latency(LENS, [0], np.zeros((2, 4, 4)), [])
