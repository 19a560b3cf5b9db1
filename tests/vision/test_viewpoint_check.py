"""The check of viewpoints. benchmarks/views.py makes the images, and measures rates on other seeds."""

import re
from contextlib import closing

import cv2
import numpy as np
import pytest
import views as bench
from helpers import ROOT

from robot_stack.vision.viewpoint_check import check_views, is_recognisable

pytestmark = pytest.mark.heavy

DATA = ROOT.parent / "shared" / "data"


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(before)


@pytest.fixture(scope="module")
def sim():
    with closing(bench.SimCases()) as cases:
        yield cases


@pytest.fixture(scope="module")
def photos():
    if not DATA.is_dir():
        pytest.skip("the real images in ../shared are absent")
    return bench.PhotoCases(DATA)


@pytest.fixture(params=["sim", "photos"])
def source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def views(sim):
    references = sim.draw(np.random.default_rng(0), (), bench.Bump()).references
    return dict(
        zip(("left", "right"), (resized(view, 640, 480) for view in references.values()), strict=True)
    )


def resized(image, width, height):
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def warped(image, right_px=0, down_px=0, clockwise_deg=0, zoom=1):
    warp = cv2.getRotationMatrix2D((320, 240), -clockwise_deg, zoom)
    warp[:, 2] += right_px, down_px
    return cv2.warpAffine(image, warp, (640, 480), borderMode=cv2.BORDER_REPLICATE)


def message_for(source, nuisances, *bump):
    case = source.draw(bench.generator(f"{nuisances} {bump}", 0, 0), nuisances, bench.Bump(*bump))
    return check_views(case.references, {"it": case.image}).get("it")


def message_for_left(views, image):
    return check_views(views, {"left": image})["left"]


@pytest.mark.parametrize(
    "nuisances", [("objects", "plain background"), ("arm", "jitter"), bench.NUISANCES], ids="+".join
)
def test_nuisances_raise_no_alarm(source, nuisances):
    assert message_for(source, nuisances) is None


@pytest.mark.parametrize(
    "bump",
    [("pan", 1.5), ("tilt", 1.5), ("roll", 1.5), ("sideways", 2), ("vertical", 2), ("forward", 2)],
    ids=str,
)
def test_a_bump_is_caught_among_all_nuisances(source, bump):
    assert "has moved" in message_for(source, bench.NUISANCES, *bump)


def test_a_swap_is_named_among_all_nuisances(source):
    assert "view of 'other'" in message_for(source, bench.NUISANCES, "swap")


def test_both_swapped_cameras_are_named_even_if_one_has_also_moved(views):
    said = check_views(views, {"left": views["right"], "right": warped(views["left"], 12, 8)})
    assert "view of 'right'" in said["left"]
    assert "view of 'left'" in said["right"]


def test_only_the_camera_that_moved_is_named_and_always_in_the_same_words(views):
    images = views | {"right": warped(views["right"], 20)}
    said = check_views(views, images)
    assert list(said) == ["right"]
    assert check_views(views, images) == said


@pytest.mark.parametrize(
    ("motion", "pattern", "sizes"),
    [
        ({"right_px": 24, "down_px": 10}, r"(\d+) px right and (\d+) px down", [24, 10]),
        ({"right_px": -30, "down_px": -16}, r"(\d+) px left and (\d+) px up", [30, 16]),
        ({"clockwise_deg": 3}, r"([\d.]+) degrees clockwise", [3]),
        ({"zoom": 1.05}, r"(\d+)% closer", [5]),
    ],
)
def test_the_message_gives_the_motion_in_the_cameras_pixels(views, motion, pattern, sizes):
    match = re.search(f"about {pattern};", message_for_left(views, warped(views["left"], **motion)))
    assert [float(size) for size in match.groups()] == pytest.approx(sizes, rel=0.15)


def test_stripes_that_line_up_again_do_not_hide_a_bump():
    rows, columns = np.indices((480, 640, 3))[:2]
    checks = ((rows // 16 + columns // 16) % 2 * 200).astype(np.uint8)
    assert check_views({"left": checks}, {"left": warped(checks, 32)})


def test_real_changes_of_viewpoint_are_caught(photos):
    for before, after in zip(photos.photos[:4], photos.photos[1:5], strict=True):
        assert is_recognisable(before)
        assert check_views({"it": before}, {"it": after})


@pytest.mark.parametrize(("level", "noise"), [(0, 0), (255, 0), (12, 4), (60, 10)])
def test_a_covered_camera_is_not_recognised(views, level, noise):
    grey = np.random.default_rng(0).normal(level, noise, (240, 320, 1))
    blank = grey.clip(0, 255).astype(np.uint8).repeat(3, axis=2)
    assert not is_recognisable(blank)
    assert "nearly blank" in message_for_left(views, blank)
    assert "take a new one" in message_for_left({"left": blank}, views["left"])


def test_a_reference_needs_more_than_one_edge(views):
    horizon = np.zeros((240, 320, 3), np.uint8)
    horizon[100:] = 200
    assert not is_recognisable(horizon)
    assert all(map(is_recognisable, views.values()))


def test_the_size_may_change_but_not_the_aspect_ratio(views):
    assert check_views(views, {"left": resized(views["left"], 320, 240)}) == {}
    assert "640x360 and its reference 640x480" in message_for_left(views, views["left"][60:420])


@pytest.mark.parametrize("shape", [(1, 1, 3), (16, 16, 3), (16, 4096, 3), (4096, 2, 3)])
def test_odd_sizes_get_an_answer(shape):
    image = np.zeros(shape, np.uint8)
    assert "cannot be recognised" in message_for_left({"left": image}, image)


def test_a_camera_without_a_reference_is_skipped(views):
    assert check_views({"left": views["left"]}, {"right": views["left"]}) == {}
    assert check_views({}, {}) == {}
