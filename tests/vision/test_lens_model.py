"""Lens models that hold out to the image's corners, and the plain chessboard."""

import json

import cv2
import numpy as np
import pytest

from robot_stack.core.errors import RobotStackError
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.projection import folds_back, rays, to_pixels
from robot_stack.vision.calibration.boards import BoardDetection
from robot_stack.vision.calibration.intrinsics import fit_intrinsics

pytestmark = pytest.mark.heavy

WIDE = Intrinsics(
    width=1280, height=720, fx=900, fy=900, cx=640, cy=360, distortion=(-0.33, 0.05, 0, 0, 0.07)
)
POINTS_M = np.array([(x - 2, y - 1.5, 0) for y in range(4) for x in range(5)]) * 0.05


def views_of(lens, rng, *, reach, count=10, noise_px=0.15):
    """The board's middle is up to `reach` of the way from the image's centre to its edges."""
    views = {}
    while len(views) < count:
        middle = rays(lens, (lens.cx, lens.cy) * (1 + reach * rng.uniform(-1, 1, 2)))
        turn = cv2.Rodrigues(rng.uniform(-0.5, 0.5, 3))[0]
        pixels = to_pixels(lens, POINTS_M @ turn.T + middle * rng.uniform(0.6, 1))
        if ((pixels > 0) & (pixels < (lens.width, lens.height))).all():
            noisy = pixels + rng.normal(0, noise_px, pixels.shape)
            views[str(len(views))] = BoardDetection(np.arange(len(pixels)), noisy, POINTS_M)
    return views


def reach_px(lens):
    """How far from the centre OpenCV's own projection gets, in its worst direction, before it turns round."""
    corners = np.array([(x, y) for x in (0, lens.width - 1) for y in (0, lens.height - 1)]) - (
        lens.cx,
        lens.cy,
    )
    spare = []
    for corner in corners:
        points = np.column_stack([np.linspace(0, 3, 600)[:, None] * corner / lens.fx, np.ones(600)])
        pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion))[
            0
        ]
        radii = np.linalg.norm(pixels[:, 0] - (lens.cx, lens.cy), axis=1)
        rising = np.logical_and.accumulate(np.diff(radii) > 0)
        spare.append(radii[1:][rising].max() - np.linalg.norm(corner))
    return min(spare)


def test_every_model_of_fifty_sets_of_views_has_a_ray_for_every_pixel():
    lenses = [WIDE.distortion, (0.1, -0.2, 0.001, 0, 0.1), (0, 0, 0, 0, 0), (-0.15, 0.03, 0, 0.001, 0)]
    across, down = np.meshgrid(np.linspace(0, 1279, 65), np.linspace(0, 719, 37))
    pixels, written = np.column_stack([across.ravel(), down.ravel()]), 0
    for seed in range(50):
        lens = WIDE.model_copy(update={"distortion": lenses[seed % 4]})
        views = views_of(lens, np.random.default_rng(seed), reach=(0.1, 0.4, 0.9)[seed % 3], count=8)
        try:
            found = fit_intrinsics(views, 1280, 720).intrinsics
        except RobotStackError:
            continue
        written += 1
        assert reach_px(found) > 0, seed
        assert np.abs(to_pixels(found, rays(found, pixels)) - pixels).max() < 0.1, seed
    assert written >= 45


def test_central_views_get_few_terms_and_are_told_where_to_go_and_full_views_get_the_lens():
    central, full = (
        fit_intrinsics(views_of(WIDE, np.random.default_rng(0), reach=reach, count=count), 1280, 720)
        for reach, count in ((0.1, 10), (0.9, 30))
    )
    assert (central.terms, set(central.coverage_map[0]), "#" in central.coverage_map[4]) == (
        ("k1",),
        {"."},
        True,
    )
    assert any("first at the top left" in each for each in central.cautions)
    assert "k3" in full.terms
    edge = np.array([[60.0, 60.0]])
    assert to_pixels(WIDE, rays(full.intrinsics, edge)) == pytest.approx(edge, abs=6)


def test_a_model_that_turns_round_inside_the_image_is_recognised():
    assert not folds_back(WIDE)
    for distortion in ((-0.33, 0, 0, 0, 0), (-0.3, 2, 0, 0, -97), (-1.5, 0.9, 0, 0, 0)):
        assert folds_back(WIDE.model_copy(update={"distortion": distortion}))


def test_a_plain_chessboard_is_named_and_then_fitted_but_not_used_for_hand_eye(cli, tmp_path):
    board = cv2.blur(np.kron(np.indices((7, 9)).sum(0) % 2 * 255, np.ones((60, 60))).astype(np.uint8), (3, 3))
    matrix, rng = np.array([[600, 0, 320], [0, 600, 240], [0, 0, 1]]), np.random.default_rng(0)
    for number in range(6):
        turn = cv2.Rodrigues(rng.uniform(-0.5, 0.5, 3))[0]
        warp = matrix @ np.column_stack([turn[:, :2], (0, 0, 1100) - turn @ (270, 210, 0)])
        cv2.imwrite(
            str(tmp_path / f"{number}.png"), cv2.warpPerspective(board, warp, (640, 480), borderValue=255)
        )
    command, flags = (
        ("calibrate", "intrinsics", tmp_path, "--out", tmp_path / "lens.yaml"),
        "--dictionary none",
    )
    for wrong in ([], [*flags.split(), "--board", "8x6"]):  # ROS counts the inner corners.
        assert f"try {flags} --board 9x7" in cli(*command, *wrong).err
    found = json.loads(cli(*command, *flags.split(), "--board", "9x7", "--json").out)["intrinsics"]
    assert (found["fx"], found["cx"]) == pytest.approx((600, 320), rel=0.02)
    assert "serves only" in cli("calibrate", "hand-eye", "left", "--rig", "emulated", *flags.split()).err
