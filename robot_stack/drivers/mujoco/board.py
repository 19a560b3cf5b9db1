"""The simulator's calibration board, and the poses in which the scripted operator shows it to a camera.

For a fixed camera the board is in the gripper. For a camera on the wrist it lies on the table.
"""

import itertools
import math
from xml.etree.ElementTree import Element

import cv2
import numpy as np
from numpy.typing import NDArray

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats, Joints
from robot_stack.drivers.mujoco.mjcf import add, visual
from robot_stack.robot.board import Board
from robot_stack.robot.calibration import AnyCalibration, WristCalibration, holder_frames
from robot_stack.robot.kinematics import TOOL_OFFSET_M
from robot_stack.robot.models import ArmModel

THICKNESS_M = 0.003
POSES = 16

_BORDER_M = 0.012
_TAB_M = 0.03
"""The bare strip of card that the fingers hold."""
_CARD = (0.62, 0.5, 0.36)
_TEXTURE_SIDE_PX = 1024
_ON_TABLE_M = (0.36, 0.0, THICKNESS_M)
"""The middle of a board that lies on the table."""

_SAMPLES = 60_000
_LIMIT_MARGIN_RAD = math.radians(4)
_CLEARANCE_M = 0.055
_MAX_SLANT_RAD = math.radians(48)
_MIN_CELL_PX = 2.6
"""Markers whose cells look narrower than this are not read reliably."""
_ARM_RADIUS_M = 0.04
_MAX_SPREAD_RAD = 1.0
"""No joint strays further than this from the middle pose."""
_MAX_SWING_RAD = 0.45
_RAD_PER_M = 4.0
"""In choosing different poses, a move of 25 cm counts as much as a turn of one radian."""


def board_to_gripper(board: Board) -> Floats:
    """The board's frame in the gripper's. The card stands out sideways, so it clears the table at home."""
    frame = np.eye(4)
    frame[:3, :3] = np.column_stack([(0, 0, -1), (1, 0, 0), (0, -1, 0)])
    frame[:3, 3] = (
        -_TAB_M - board.rows * board.square_m,
        THICKNESS_M / 2,
        0.09 + board.columns * board.square_m,
    )
    return frame


def board_to_base(board: Board) -> Floats:
    """The frame of a board that lies on the table, face up, with its rows across the arm's reach."""
    frame = np.diag([1.0, -1.0, -1.0, 1.0])
    frame[:3, 3] = _ON_TABLE_M - frame[:3, :2] @ (board.columns, board.rows) * board.square_m / 2
    return frame


def add_board(model: Element, board: Board, *, on_table: bool) -> dict[str, bytes]:
    """Adds the board to the gripper or the table, with no contacts. Returns the asset files that it needs."""
    holder = model.find("worldbody" if on_table else ".//site[@name='tool']/..")
    assert holder is not None
    square_px = _TEXTURE_SIDE_PX // max(board.columns, board.rows)
    markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board.dictionary))
    marker_px = round(square_px * board.marker_m / board.square_m)
    pattern = cv2.aruco.CharucoBoard((board.columns, board.rows), square_px, marker_px, markers)
    border_px = round(square_px * _BORDER_M / board.square_m)
    pixels = np.pad(
        pattern.generateImage((board.columns * square_px, board.rows * square_px)),
        border_px,
        constant_values=255,
    )
    assets = add(model, "asset")
    add(assets, "texture", name="board", type="2d", file="board.png")
    add(assets, "material", name="board", texture="board", emission=0.25, specular=0)

    # The body is at the middle of the print, with y up and z out of the paper.
    frame = board_to_base(board) if on_table else board_to_gripper(board)
    middle = frame @ (board.columns * board.square_m / 2, board.rows * board.square_m / 2, 0, 1)
    card = add(holder, "body", pos=middle[:3], xyaxes=(*frame[:3, 0], *-frame[:3, 1]))
    half_y, half_x = np.array(pixels.shape) * board.square_m / square_px / 2
    depth = THICKNESS_M / 4
    visual(card, "box", (1, 1, 1), material="board", size=(half_x, half_y, depth), pos=(0, 0, -depth))
    visual(card, "box", _CARD, size=(half_x, half_y + _TAB_M / 2, depth), pos=(0, -_TAB_M / 2, -3 * depth))
    return {"board.png": cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))[1].tobytes()}


def showing_poses(arm: ArmModel, board: Board, camera: AnyCalibration) -> list[Joints]:
    """Returns poses that show the whole board at many angles, with clear paths between them and from home."""
    return _short_tour(arm.home, _PoseSampler(arm, board, camera).diverse_poses())


def waving_poses(arm: ArmModel, board: Board, camera: AnyCalibration) -> list[Joints]:
    """Returns two poses to swing between, with the board in view throughout.

    The paths to them from home, and from each of `showing_poses`, are clear of the table.
    """
    sampler = _PoseSampler(arm, board, camera)
    others = [arm.home, *sampler.diverse_poses()]
    poses = sampler.poses[:200]
    pixels = sampler.pixels(sampler.outline(arm.link_frames(poses)).mean(axis=1))
    travel = np.linalg.norm(pixels[:, None] - pixels, axis=2)
    travel[np.abs(poses[:, None] - poses).max(axis=2) > _MAX_SWING_RAD] = 0
    for index in np.argsort(-travel.ravel(), kind="stable")[: min(200, np.count_nonzero(travel))]:
        start, end = poses[list(divmod(index, len(poses)))]
        if sampler.sees(np.linspace(start, end, 12)).all() and all(
            sampler.is_clear(pose, others) for pose in (start, end)
        ):
            return [start, end]
    raise _cannot_show()


class _PoseSampler:
    """The poses, out of a fixed random sample, in which one camera sees the board well."""

    def __init__(self, arm: ArmModel, board: Board, camera: AnyCalibration) -> None:
        self._arm, self._board, self._camera = arm, board, camera
        self._on_wrist = isinstance(camera, WristCalibration)
        self._grip = (
            board_to_base(board) if self._on_wrist else arm.gripper_to_flange @ board_to_gripper(board)
        )
        across = (-_BORDER_M, board.columns * board.square_m + _BORDER_M)
        down = (-_BORDER_M, board.rows * board.square_m + _BORDER_M)
        self._outline = np.transpose([(x, y, 0, 1) for x in across for y in down])
        tab = np.transpose([(x, down[1] + _TAB_M, 0, 1) for x in across])
        carried = (
            np.array(camera.frame)[:, 3] if self._on_wrist else self._grip @ np.hstack([self._outline, tab])
        )
        self._extremes = np.column_stack([carried, (0, 0, TOOL_OFFSET_M, 1)])

        rng = np.random.default_rng(0)
        poses = self._sample(rng, arm.lower, arm.upper)
        if not len(poses):
            raise _cannot_show()
        gaps = np.abs(poses[:300, None] - poses[:300]).max(axis=2)
        middle = poses[(gaps < _MAX_SPREAD_RAD).sum(axis=1).argmax()]
        poses = self._sample(rng, middle - _MAX_SPREAD_RAD, middle + _MAX_SPREAD_RAD)
        self.poses = poses[np.argsort(np.linalg.norm(poses - middle, axis=1), kind="stable")]
        """Nearest to the middle pose first."""

    def diverse_poses(self) -> list[Joints]:
        """Chooses poses by farthest-point sampling of the board's orientation and position."""
        frames = self._arm.link_frames(self.poses)
        rotations = frames[:, -1, :3, :3].reshape(-1, 9) / math.sqrt(2)
        features = np.hstack([rotations, self.outline(frames).mean(axis=1) * _RAD_PER_M])
        chosen: list[Joints] = []
        gaps = np.full(len(features), np.inf)
        for _ in range(min(len(features), 25 * POSES)):
            index = gaps.argmax()
            gaps[index] = -1
            if self.is_clear(self.poses[index], [self._arm.home, *chosen]):
                chosen.append(self.poses[index])
                gaps = np.minimum(gaps, np.linalg.norm(features - features[index], axis=1))
            if len(chosen) == POSES:
                return chosen
        raise _cannot_show()

    def outline(self, frames: Floats) -> Floats:
        """(n, 4, 3): the paper's corners in the camera's frame."""
        return np.asarray(self._boards(frames)[:, :3] @ self._outline).swapaxes(1, 2)

    def pixels(self, points: Floats) -> Floats:
        rays = points @ self._camera.matrix.T
        return np.asarray(rays[..., :2] / np.maximum(rays[..., 2:], 1e-6))

    def is_clear(self, pose: Joints, others: list[Joints]) -> bool:
        """Whether the straight lines in joint space from `pose` to the others stay above the table."""
        frames = self._arm.link_frames(np.linspace(pose, np.array(others), 24).reshape(-1, 7))
        return bool(self._heights_m(frames).min() >= _CLEARANCE_M)

    def sees(self, poses: Joints) -> NDArray[np.bool_]:
        frames = self._arm.link_frames(poses)
        outline = self.outline(frames)
        sight = outline.mean(axis=1)
        distance_m = np.linalg.norm(sight, axis=1)
        facing = (self._boards(frames)[:, :3, 2] * sight).sum(axis=1) / distance_m
        cells = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, self._board.dictionary)).markerSize + 2
        cell_px = self._board.marker_m / cells * self._camera.fx / distance_m * facing
        pixels = self.pixels(outline)
        good = (facing > math.cos(_MAX_SLANT_RAD)) & (cell_px > _MIN_CELL_PX)
        good &= ((pixels > 0) & (pixels < (self._camera.width, self._camera.height))).all(axis=(1, 2))
        good &= self._heights_m(frames) >= _CLEARANCE_M
        if not self._on_wrist:  # The fingers hide the board in a few poses, and enough others remain.
            good[good] = ~self._is_occluded(frames[good])
        return np.asarray(good)

    def _boards(self, frames: Floats) -> Floats:
        """The board's frame in the camera's, for each pose."""
        holders = holder_frames(frames[:, -1], on_wrist=self._on_wrist)
        return np.asarray(np.linalg.inv(self._camera.frame) @ holders @ self._grip)

    def _sample(self, rng: np.random.Generator, low: Joints, high: Joints) -> Joints:
        low = np.maximum(low, self._arm.lower + _LIMIT_MARGIN_RAD)[:6]
        high = np.minimum(high, self._arm.upper - _LIMIT_MARGIN_RAD)[:6]
        poses = np.column_stack([rng.uniform(low, high, (_SAMPLES, 6)), np.full(_SAMPLES, THICKNESS_M)])
        return np.concatenate([batch[self.sees(batch)] for batch in np.array_split(poses, 30)])

    def _heights_m(self, frames: Floats) -> Floats:
        """Returns, for each pose, the lowest height of what the gripper carries, and of the arm."""
        return np.asarray(np.hstack([frames[:, -1, 2] @ self._extremes, frames[:, 2:, 2, 3]]).min(axis=1))

    def _is_occluded(self, frames: Floats) -> NDArray[np.bool_]:
        """Whether the arm, modelled as a chain of spheres, touches the board or hides it from the camera."""
        joints = frames[..., 3][:, [0, 2, 3, 5]]
        spheres = np.linspace(joints[:, :-1], joints[:, 1:], 6, axis=1).reshape(len(frames), 18, 4)
        to_board = np.linalg.inv(frames[:, -1] @ self._grip)
        spheres, camera = (
            spheres @ to_board.swapaxes(1, 2),
            (to_board @ np.array(self._camera.frame)[:, 3])[:, None],
        )
        share = camera[..., 2:3] / np.minimum(camera[..., 2:3] - spheres[..., 2:3], -1e-6)
        half = np.array([self._board.columns, self._board.rows]) * self._board.square_m / 2
        shadows = (camera + share * (spheres - camera))[..., :2]
        over = (np.abs(shadows - half) < half + _ARM_RADIUS_M).all(axis=2)
        return np.asarray((over & (spheres[..., 2] < _ARM_RADIUS_M)).any(axis=1))


def _short_tour(home: Joints, poses: list[Joints]) -> list[Joints]:
    """Orders the poses into a short path from home, by 2-opt."""
    stops = np.array([home, *poses])[:, :6]
    costs = np.pad(np.square(stops[:, None] - stops).sum(axis=2), (0, 1))  # The tour may end anywhere.
    order, shortened = list(range(len(costs))), True
    while shortened:
        shortened = False
        for first, last in itertools.combinations(range(1, len(stops)), 2):
            a, b, c, d = order[first - 1], order[first], order[last], order[last + 1]
            if costs[a, c] + costs[b, d] < costs[a, b] + costs[c, d] - 1e-9:
                order[first : last + 1], shortened = order[last : first - 1 : -1], True
    return [poses[index - 1] for index in order[1:-1]]


def _cannot_show() -> InputError:
    return InputError(
        "The simulator's arm cannot show the whole board to this camera, large enough to read; "
        "use the default board, and a camera of 640x480 or more that aims at the table from about 0.6 m."
    )
