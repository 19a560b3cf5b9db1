import cv2
import numpy as np
import pytest
from helpers import ROOT

from robot_stack.core.errors import InputError
from robot_stack.core.images import decode_jpeg
from robot_stack.vision.calibration import printing
from robot_stack.vision.calibration.boards import DEFAULT_BOARD, BoardDetector, parse_board

pytestmark = pytest.mark.heavy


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
