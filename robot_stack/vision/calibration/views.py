"""Gathers distinct views of a board from photos, a video or a live camera, and fits intrinsics to them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from robot_stack.core.errors import InputError, RobotStackError, and_more
from robot_stack.core.images import from_bgr
from robot_stack.core.types import Floats, Image
from robot_stack.robot.board import NO_MARKERS, Board
from robot_stack.robot.calibration import Intrinsics
from robot_stack.vision.calibration import intrinsics
from robot_stack.vision.calibration.boards import BoardDetection, BoardDetector, guess_board
from robot_stack.vision.calibration.chessboard import ChessboardDetector, guess_chessboard
from robot_stack.vision.calibration.coverage import Coverage
from robot_stack.vision.calibration.geometry import locate
from robot_stack.vision.calibration.intrinsics import GOOD_COVERAGE, GOOD_TILT_DEG, GOOD_VIEWS, IntrinsicsFit
from robot_stack.vision.calibration.lens_model import typical_optics

MAX_IMAGES = 300
"""The most images of a folder or a video that are examined. They are evenly spread."""
MAX_VIEWS = 40
"""The most views that are fitted. The most different ones are chosen."""

_PHOTOS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_NOVEL_SHIFT, _NOVEL_ZOOM, _NOVEL_TILT = 0.1, 0.2, 0.17
"""A view is new if the board has moved by this share of the image or of its distance, or by 10 degrees."""
_SEEK_OVER_FRAMES = 60
_UNCOUNTED_STRIDE = 10


class BoardViews:
    """Collects one camera's detections. It keeps only one image, to guess the board from if none is found."""

    def __init__(self, board: Board, *, novel_only: bool = True) -> None:
        self.detections: dict[str, BoardDetection] = {}
        self._board, self._novel_only = board, novel_only
        self._detector = BoardDetector(board) if board.has_markers else ChessboardDetector(board)
        self._descriptors: list[Floats] = []
        self._rough: Intrinsics | None = None
        self._images = self._found = 0
        self._missed: tuple[float, Image] | None = None

    def add(self, image: Image, name: str | None = None) -> bool:
        """Whether the image shows the board in a new way."""
        self._images += 1
        name = name or f"frame {self._images}"
        detection = self._detector.find(image)
        if detection is None:
            detail = float(np.abs(np.diff(image[::4, ::4, 1].astype(np.int16))).mean())
            if self._missed is None or detail > self._missed[0]:  # The likeliest to hold another board.
                self._missed = detail, image.copy()
            return False
        self._found += 1
        descriptor = _descriptor(self._optics_for(image, name), detection)
        novel = all(np.linalg.norm(descriptor - other) >= 1 for other in self._descriptors)
        if novel or not self._novel_only:
            self.detections[name] = detection
            self._descriptors.append(descriptor)
        return novel

    @property
    def shortfall(self) -> str | None:
        """What the operator should still do, if anything."""
        views = list(self.detections.values())
        if self._rough is None or len(views) < GOOD_VIEWS:
            return f"show {GOOD_VIEWS - len(views)} more view{'s' * (GOOD_VIEWS - len(views) > 1)}"
        if intrinsics.tilt_deg(self._rough, views) < GOOD_TILT_DEG:
            return "tilt the board further"
        if (coverage := Coverage.of(views, self._rough.width, self._rough.height)).share < GOOD_COVERAGE:
            return f"show the board near the image's edges: {coverage.gaps}"
        return None

    @property
    def enough(self) -> bool:
        return self.shortfall is None

    def fit(self) -> IntrinsicsFit:
        if self._rough is None:
            raise RobotStackError(self._why_not_found())
        if len(self.detections) == 1 < self._found:
            raise RobotStackError(
                f"The {self._found} images of the board repeat the same view; move and tilt it."
            )
        chosen = _most_different(np.array(self._descriptors))
        views = {name: view for index, (name, view) in enumerate(self.detections.items()) if index in chosen}
        return intrinsics.fit_intrinsics(views, self._rough.width, self._rough.height)

    def _optics_for(self, image: Image, name: str) -> Intrinsics:
        height, width = image.shape[:2]
        if self._rough is None:
            self._rough = typical_optics(width, height)
        if (width, height) != (self._rough.width, self._rough.height):
            raise InputError(
                f"{name} is {width}x{height}, but {next(iter(self.detections))} is "
                f"{self._rough.width}x{self._rough.height}; use images of one size, from one camera."
            )
        return self._rough

    def _why_not_found(self) -> str:
        board = self._board
        size = f"{board.columns}x{board.rows}"
        kind = f"board of {board.dictionary}" if board.has_markers else "plain chessboard"
        cause = f"No {size} {kind} was found in {self._images} image(s)"
        guess = guess_board(self._missed[1]) if self._missed else None
        if self._missed and not guess and (squares := guess_chessboard(self._missed[1])):
            return (
                f"{cause}. They show a chessboard with no markers; try --dictionary {NO_MARKERS} "
                f"--board {squares}, which counts its squares and not its inner corners."
            )
        if guess and guess[1] not in (None, size):
            return f"{cause}; try --board {guess[1]} --dictionary {guess[0]}, which matches what they show."
        if guess and guess[0].rpartition("_")[0] != board.dictionary.rpartition("_")[0]:
            return f"{cause}; try --dictionary {guess[0]}, which matches the markers that they show."
        return f"{cause}; check --board and --dictionary, and show the board closer, sharp and not mirrored."


def fit_source(board: Board, source: Path) -> IntrinsicsFit:
    """From a folder of photos, or a video file."""
    if source.is_dir():
        return _fit_photos(board, source)
    if not source.is_file():
        raise InputError(f"There is no folder or video file {source}; check the path.")
    if source.suffix.lower() in _PHOTOS:
        raise InputError(f"{source} is a single image; give the folder that holds all the photos.")
    collector = BoardViews(board)
    for number, image in _frames(source):
        collector.add(image, f"frame {number}")
    return collector.fit()


def _fit_photos(board: Board, folder: Path) -> IntrinsicsFit:
    paths = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _PHOTOS and not path.name.startswith(".") and path.is_file()
    )
    collector = BoardViews(board, novel_only=False)
    unreadable, unused = [], []
    paths = paths[:: math.ceil(len(paths) / MAX_IMAGES) or 1]
    for path in paths:
        image = _photo(path)
        if image is None:
            unreadable.append(path.name)
            continue
        collector.add(image, path.name)
        if path.name not in collector.detections:
            unused.append(path.name)
    if len(unreadable) == len(paths):
        raise InputError(f"{folder} holds no photo that can be read; put JPEG or PNG files directly in it.")
    fit = collector.fit()
    cautions = [
        f"{cause}: {', '.join(names[:5])}{and_more(len(names) - 5)}."
        for cause, names in (("Not readable as images", unreadable), ("The board was not found in", unused))
        if names
    ]
    return replace(fit, cautions=(*fit.cautions, *cautions))


def _photo(path: Path) -> Image | None:
    """Reads a photo as the sensor saw it, ignoring its EXIF orientation. It gives None for a bad file."""
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        return None
    return None if pixels is None else from_bgr(pixels)


def _frames(path: Path) -> Iterator[tuple[int, Image]]:
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        count = video.get(cv2.CAP_PROP_FRAME_COUNT)
        stride = math.ceil(count / MAX_IMAGES) if 0 < count < 1e8 else _UNCOUNTED_STRIDE
        for number in range(0, stride * MAX_IMAGES, stride):
            found, pixels = video.read()
            if not found and number == 0:
                raise InputError(f"{path} is not a video that OpenCV can read; convert it to MP4.")
            if not found:
                return
            yield number, from_bgr(pixels)
            if stride > _SEEK_OVER_FRAMES:
                video.set(cv2.CAP_PROP_POS_FRAMES, number + stride)
            else:
                for _ in range(stride - 1):
                    video.grab()
    finally:
        video.release()


def _descriptor(optics: Intrinsics, detection: BoardDetection) -> Floats:
    """The board's position, distance and tilt, scaled so that views less than 1 apart are alike."""
    board = locate(optics, detection)
    distance_m = np.linalg.norm(board[:3, :3] @ detection.points_m.mean(axis=0) + board[:3, 3])
    centre = detection.pixels.mean(axis=0) / (optics.width, optics.height)
    return np.array([*centre / _NOVEL_SHIFT, math.log(distance_m) / _NOVEL_ZOOM, *board[:2, 2] / _NOVEL_TILT])


def _most_different(descriptors: Floats) -> set[int]:
    chosen, gaps = set(), np.full(len(descriptors), np.inf)
    for _ in range(min(len(descriptors), MAX_VIEWS)):
        chosen.add(index := int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(descriptors - descriptors[index], axis=1))
        gaps[index] = -1
    return chosen
