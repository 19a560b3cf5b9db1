import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from board_views import LENS, POINTS_M, detection
from helpers import ROOT

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import encode_jpeg
from robot_stack.robot.config.camera_info import read_camera_info
from robot_stack.robot.projection import to_pixels
from robot_stack.vision.calibration.boards import DEFAULT_BOARD, BoardDetection, parse_board
from robot_stack.vision.calibration.geometry import to_frame
from robot_stack.vision.calibration.intrinsics import fit_intrinsics
from robot_stack.vision.calibration.views import BoardViews, fit_source

pytestmark = pytest.mark.heavy

PHOTOS = ROOT.parent / "shared" / "data" / "charuco_photos"


def fit_images(board, images):
    collector = BoardViews(board)
    for image in images:
        collector.add(image)
    return collector.fit()


def save_photos(folder, images):
    for index, image in enumerate(images):
        (folder / f"{index:02}.JPG").write_bytes(encode_jpeg(image))
    return folder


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
