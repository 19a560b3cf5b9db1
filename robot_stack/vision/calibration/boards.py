"""Describes a ChArUco board, and finds it in an image."""

import functools
import math
import re
from dataclasses import dataclass

import cv2
import numpy as np

from robot_stack.core.errors import InputError, check_choice
from robot_stack.core.images import to_grey
from robot_stack.core.types import Floats, Image, Integers
from robot_stack.robot.board import NO_MARKERS, Board

DEFAULT_BOARD = Board(columns=5, rows=7, square_m=0.03, marker_m=0.022, dictionary="DICT_4X4_50")
MIN_CORNERS = 6

_SQUARE_FAMILIES = ("4X4", "5X5", "6X6", "7X7")
_OTHER_FAMILIES = (
    "ARUCO_ORIGINAL",
    "ARUCO_MIP_36H12",
    *(f"APRILTAG_{family}" for family in ("16H5", "25H9", "36H10", "36H11")),
)
_DICTIONARIES = (
    *(f"{family}_{count}" for family in _SQUARE_FAMILIES for count in (50, 100, 250, 1000)),
    *_OTHER_FAMILIES,
)
_SIZE = re.compile(r"\s*(\d{1,4})\s*[xX*\N{MULTIPLICATION SIGN}]\s*(\d{1,4})\s*")
_MAX_SIDE_MM = 1200
_OUTLINE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
_MAX_MISFIT = 0.25
"""How far, in squares, markers may be from a flat board's. Distortion gives less, a wrong layout more."""


@dataclass(frozen=True, eq=False)
class BoardDetection:
    """The board's inner corners in one image."""

    ids: Integers
    pixels: Floats
    """(n, 2). The centre of the top left pixel is (0, 0)."""
    points_m: Floats
    """(n, 3), from the board's top left corner: x right, y down, z into the paper."""
    hidden: float = 0.0
    """The share of undetected corners, among those that lie well inside the image."""


def parse_board(
    size: str, dictionary: str, square_mm: float, marker_mm: float, *, plain: bool = False
) -> Board:
    """`size` counts squares, as columns x rows. With `plain`, a board without markers is accepted too."""
    match = _SIZE.fullmatch(size)
    if not match:
        raise InputError(f"{size[:40]!r} is not a board size; count its squares, across by down, as in 5x7.")
    columns, rows = int(match[1]), int(match[2])
    if min(columns, rows) < 3 or (columns - 1) * (rows - 1) < MIN_CORNERS:
        raise InputError(f"A {columns}x{rows} board has too few corners; use at least 3x4 squares.")
    name = dictionary.strip().upper().removeprefix("DICT_")
    check_choice("--dictionary", "dictionary", name.lower(), [*map(str.lower, _DICTIONARIES), NO_MARKERS])
    if not 2 <= square_mm <= _MAX_SIDE_MM / max(columns, rows):
        raise InputError(
            f"Squares of {square_mm:g} mm are out of range; give --square-mm in millimetres, "
            f"from 2 to {_MAX_SIDE_MM // max(columns, rows)}."
        )
    if name.lower() == NO_MARKERS:
        if not plain:
            raise InputError(
                "A plain chessboard looks the same when it is turned by half, so it serves only `calibrate "
                "intrinsics`; leave out --dictionary, and use the board that `calibrate board` draws."
            )
        if min(columns, rows) < 4:
            raise InputError(f"A plain {columns}x{rows} board cannot be found; use at least 4x4 squares.")
        return Board(columns=columns, rows=rows, square_m=square_mm / 1000, marker_m=0, dictionary=NO_MARKERS)
    if not 0.3 * square_mm <= marker_mm <= 0.9 * square_mm:
        raise InputError(
            f"Markers of {marker_mm:g} mm do not suit squares of {square_mm:g} mm; "
            f"give --marker-mm from {0.3 * square_mm:g} to {0.9 * square_mm:g}."
        )
    sides = {"square_m": square_mm / 1000, "marker_m": marker_mm / 1000}
    board = Board(columns=columns, rows=rows, dictionary=f"DICT_{name}", **sides)
    if (available := len(markers_of(board.dictionary).bytesList)) < columns * rows // 2:
        raise InputError(
            f"A {columns}x{rows} board needs {columns * rows // 2} markers, and {board.dictionary} has "
            f"{available}; choose a larger dictionary."
        )
    return board


def markers_of(dictionary: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, dictionary))


def flags_of(board: Board) -> str:
    """The command's options that describe this board."""
    return (
        f"--board {board.columns}x{board.rows} --dictionary {board.dictionary} "
        f"--square-mm {board.square_m * 1000:g} --marker-mm {board.marker_m * 1000:g}"
    )


class BoardDetector:
    """Finds one board, also when it is white on black or has the layout of OpenCV before 4.6."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._markers = cv2.aruco.ArucoDetector(markers_of(board.dictionary))
        self._layouts = [_Layout(board, legacy=False)]
        if board.rows % 2 == 0:  # With an odd count, the two layouts are the same.
            self._layouts.append(_Layout(board, legacy=True))

    def find(self, image: Image) -> BoardDetection | None:
        gray = to_grey(image)
        for shade in (gray, ~gray):
            quads, ids = _find_markers(self._markers, shade, self._board.columns * self._board.rows // 2)
            if len(ids) < 4:
                continue
            layout = min(self._layouts, key=lambda each: each.misfit(quads, ids))
            if layout.misfit(quads, ids) < _MAX_MISFIT and (detection := layout.corners(shade, quads, ids)):
                return detection
        return None


def guess_board(image: Image) -> tuple[str, str | None] | None:
    """The dictionary of the markers in an image, and the board's size if their layout tells it."""
    gray = to_grey(image)
    names = [f"DICT_{name}" for name in (*(f"{each}_250" for each in _SQUARE_FAMILIES), *_OTHER_FAMILIES)]
    found = (
        (name, *_find_markers(cv2.aruco.ArucoDetector(markers_of(name)), shade, 250))
        for shade in (gray, ~gray)
        for name in names
    )
    name, quads, ids = max(found, key=lambda each: len(each[2]))
    if len(ids) < 4:
        return None
    misfits = {}
    for columns in range(3, 25):
        least_rows = max(3, math.ceil(2 * (ids.max() + 1) / columns))
        for rows, legacy in ((least_rows, False), (least_rows + least_rows % 2, True)):
            board = DEFAULT_BOARD.model_copy(update={"columns": columns, "rows": rows, "dictionary": name})
            misfits[_Layout(board, legacy=legacy).misfit(quads, ids)] = f"{columns}x{rows}"
    return name, misfits[min(misfits)] if min(misfits) < _MAX_MISFIT else None


def spans_plane(points_m: Floats) -> bool:
    """Whether the corners fix a homography, which they do not if all but one lie on a line."""
    x, y = ((points_m[:, :2] - points_m[:, :2].mean(axis=0)) / np.ptp(points_m)).T
    ones, zeros = np.column_stack([x, y, np.ones_like(x)]), np.zeros((len(x), 3))
    equations = np.block([[ones, zeros, -x[:, None] * ones], [zeros, ones, -y[:, None] * ones]])
    return bool(np.linalg.matrix_rank(equations, tol=1e-5) == 8)


class _Layout:
    """One arrangement of the markers on the squares."""

    def __init__(self, board: Board, *, legacy: bool) -> None:
        pattern = cv2.aruco.CharucoBoard(
            (board.columns, board.rows), board.square_m, board.marker_m, markers_of(board.dictionary)
        )
        pattern.setLegacyPattern(legacy)
        self._square_m = board.square_m
        self._detector = cv2.aruco.CharucoDetector(pattern)
        self._centres = np.reshape(pattern.getObjPoints(), (-1, 4, 3)).mean(axis=1)[:, :2] / board.square_m
        self._points_m = np.array(pattern.getChessboardCorners(), np.float64).reshape(-1, 3)

    def misfit(self, quads: Floats, ids: Integers) -> float:
        """The mean error of the markers' corners, in squares. Their centres alone fit some wrong layouts."""
        expected, seen = (self._centres[ids, None] + _OUTLINE * 0.36).reshape(-1, 2), quads.reshape(-1, 1, 2)
        homography, _ = cv2.findHomography(seen, expected)
        if homography is None:
            return math.inf
        errors = cv2.perspectiveTransform(seen, homography).reshape(-1, 2) - expected
        return float(np.linalg.norm(errors, axis=1).mean())

    def corners(self, gray: Image, quads: Floats, ids: Integers) -> BoardDetection | None:
        corners, found, _, _ = self._detector.detectBoard(
            gray,
            markerCorners=list(quads[:, None].astype(np.float32)),
            markerIds=ids[:, None].astype(np.int32),
        )
        if found is None or len(found) < MIN_CORNERS:
            return None
        corner_ids = np.asarray(found, np.int64).ravel()
        if not spans_plane(self._points_m[corner_ids]):
            return None
        pixels = np.array(corners, np.float64).reshape(-1, 2) - _corner_offset_px()
        homography, _ = cv2.findHomography(self._points_m[corner_ids, :2], pixels)
        if homography is None:
            return None
        # A corner is only found when the markers beside it are in the image too.
        around = (self._points_m[:, None, :2] + _OUTLINE * self._square_m).reshape(-1, 1, 2)
        places = cv2.perspectiveTransform(around, homography).reshape(-1, 4, 2)
        inside = np.asarray(((places > 0) & (places < gray.shape[::-1])).all(axis=(1, 2)))
        inside[corner_ids] = True
        hidden = 1 - len(pixels) / int(inside.sum())
        return BoardDetection(corner_ids, pixels, self._points_m[corner_ids], hidden)


def _find_markers(detector: cv2.aruco.ArucoDetector, gray: Image, count: int) -> tuple[Floats, Integers]:
    """The (n, 4, 2) outlines and the ids of the markers below `count` that are seen exactly once."""
    quads, found, _ = detector.detectMarkers(gray)
    ids = np.array(() if found is None else found, np.int64).ravel()
    keep = (ids < count) & (np.bincount(ids, minlength=1)[ids] == 1)
    return np.array(quads, np.float64).reshape(-1, 4, 2)[keep], ids[keep]


@functools.cache
def _corner_offset_px() -> float:
    """How far right of and below the truth this OpenCV puts a corner: half a pixel in 4.10, none in 5."""
    pattern = cv2.aruco.CharucoBoard((3, 3), 2, 1, markers_of("DICT_4X4_50"))
    image = cv2.GaussianBlur(pattern.generateImage((300, 300), marginSize=30), (5, 5), 1)
    corners = cv2.aruco.CharucoDetector(pattern).detectBoard(image)[0]
    return round(2 * (float(np.mean(np.asarray(corners))) - 149.5)) / 2
