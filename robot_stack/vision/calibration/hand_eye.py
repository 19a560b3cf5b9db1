"""Hand-eye calibration: finds a camera's pose from a board that is fixed in any way.

A fixed camera sees the board in the gripper (eye-to-hand), and one on the wrist sees it on the table
(eye-in-hand). The limits leave room for a real PIPER, whose kinematics are good to 1 or 2 mm and 0.3
degrees.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Floats
from robot_stack.robot.calibration import (
    AnyCalibration,
    Calibration,
    Intrinsics,
    WristCalibration,
    holder_frames,
)
from robot_stack.robot.projection import to_pixels
from robot_stack.vision.calibration.boards import BoardDetection
from robot_stack.vision.calibration.geometry import Corners, locate, nearest_rotation, rms, to_frame

View = tuple[Floats, BoardDetection]
"""The flange's 4x4 pose, and the board as the camera saw it then."""

MIN_POSES, GOOD_POSES = 8, 12

_NEW_TURN_DEG, _NEW_SHIFT_M = 8, 0.04
_MIN_TURN_DEG, _GOOD_TURN_DEG = 5, 8
"""Limits on the RMS spread of the flange's orientations, both about their main axis and off it."""
_MAX_RESIDUAL_M, _GOOD_RESIDUAL_M = 0.007, 0.004
_MAX_SCALE_ERROR, _GOOD_SCALE_ERROR = 0.02, 0.01
_GOOD_POSITION_M = 0.005
_MIN_SLIP_M = 0.004
_ROBUST_PX = 3.0


@dataclass(frozen=True)
class HandEyeFit:
    calibration: AnyCalibration
    residual_px: float
    """The root mean square distance between the corners seen and those that the arm's joints predict."""
    residual_m: float
    """The RMS distance in space between the corners as the camera places them and as the arm does."""
    views: int
    cautions: tuple[str, ...]


def is_new_pose(flange: Floats, taken: Sequence[Floats]) -> bool:
    """Whether the flange is turned or moved well away from every pose taken."""
    if not len(taken):
        return True
    steps = np.linalg.inv(flange) @ np.array(taken)
    turned = Rotation.from_matrix(steps[:, :3, :3]).magnitude() >= math.radians(_NEW_TURN_DEG)
    return bool((turned | (np.linalg.norm(steps[:, :3, 3], axis=1) >= _NEW_SHIFT_M)).all())


def shortfall(poses: Sequence[Floats]) -> str | None:
    """What the operator should still do, if anything."""
    if (missing := GOOD_POSES - len(poses)) > 0:
        return f"show {missing} more pose{'s' * (missing > 1)}"
    main_deg, other_deg = _rotation_spread_deg(poses)
    if main_deg < _GOOD_TURN_DEG:
        return "turn the gripper further"
    return "turn the gripper about another axis" if other_deg < _GOOD_TURN_DEG else None


def fit_hand_eye(intrinsics: Intrinsics, views: Sequence[View], *, on_wrist: bool = False) -> HandEyeFit:
    """`views` are in the order taken, each with the arm at rest. A few that disagree are left out."""
    kept = list(views)
    while True:
        _check_poses([flange for flange, _ in kept])
        chain = _KinematicChain(intrinsics, kept, on_wrist)
        errors_m = chain.corners.rms_by_view(chain.errors_m(chain.free))
        has_outlier = errors_m.max() > max(3 * float(np.median(errors_m)), _MAX_RESIDUAL_M)
        if not has_outlier or len(kept) <= max(MIN_POSES, math.ceil(0.8 * len(views))):
            break
        del kept[errors_m.argmax()]
    _check_grip(chain)
    cautions = _check_scale(chain)

    fit = least_squares(chain.errors_px, chain.free[:12], x_scale="jac")
    residual_m = rms(chain.errors_m(fit.x))
    if residual_m > _MAX_RESIDUAL_M:
        raise _disagreement(residual_m)
    if len(kept) < len(views):
        cautions.append(
            f"Left out {len(views) - len(kept)} of {len(views)} poses that disagree with the rest; "
            "fix the board firmly, and hold the arm still for each."
        )
    if advice := shortfall([flange for flange, _ in kept]):
        cautions.append(f"The poses are too few or too alike; for a better fit, {advice}.")
    if residual_m > _GOOD_RESIDUAL_M:
        cautions.append(
            f"A residual of {residual_m * 1000:.1f} mm is high; check the board's grip and the intrinsics."
        )
    if (error_m := float(np.linalg.norm(chain.deviations(fit.jac, fit.fun)[3:6]))) > _GOOD_POSITION_M:
        cautions.append(
            f"The camera's position is uncertain by {error_m * 1000:.0f} mm; use more poses, further apart."
        )
    return HandEyeFit(
        calibration=(WristCalibration if on_wrist else Calibration).of(intrinsics, chain.camera(fit.x)),
        residual_px=rms(fit.fun.reshape(-1, 2)),
        residual_m=residual_m,
        views=len(kept),
        cautions=tuple(cautions),
    )


class _KinematicChain:
    """The chain from the camera through the arm to the board, fitted with the board's scale left free.

    The parameters are six that correct the camera's pose from the closed-form solution, six that correct the
    board's pose on what holds it, and optionally the logarithm of the board's scale.
    """

    def __init__(self, optics: Intrinsics, views: Sequence[View], on_wrist: bool) -> None:
        self._optics, self._detections = optics, [detection for _, detection in views]
        self.corners = Corners(self._detections)
        self.holders = holder_frames(np.array([flange for flange, _ in views]), on_wrist=on_wrist)
        seen = np.array([locate(optics, detection) for detection in self._detections])
        self._camera, self._grip = _closed_form_solution(self.holders, seen)
        fit = least_squares(
            self.errors_px, np.zeros(13), x_scale="jac", loss="soft_l1", f_scale=_ROBUST_PX, max_nfev=50
        )
        self.free: Floats = fit.x
        self.scale = math.exp(fit.x[12])
        self.scale_deviation = float(self.deviations(fit.jac, self.errors_px(fit.x))[12])

    def camera(self, parameters: Floats) -> Floats:
        return self._camera @ to_frame(parameters[:6])

    def errors_px(self, parameters: Floats) -> Floats:
        corners = self.corners.placed(self.boards(parameters), _scale_of(parameters))
        return np.ravel(to_pixels(self._optics, corners) - self.corners.pixels)

    def errors_m(self, parameters: Floats) -> Floats:
        """(n, 3), in the frame of what holds the camera."""
        boards, scale = self.boards(parameters), _scale_of(parameters)
        boards[:, :3, 3] /= scale
        seen = np.array([locate(self._optics, *pair) for pair in zip(self._detections, boards, strict=True)])
        errors = scale * (self.corners.placed(seen) - self.corners.placed(boards))
        return np.asarray(errors @ self.camera(parameters)[:3, :3].T)

    def deviations(self, jacobian: Floats, errors: Floats) -> Floats:
        """Each parameter's standard deviation, by a jackknife over views, whose corners share an error."""
        others = (np.repeat(self.corners.view, 2) != view for view in range(len(self.holders)))
        steps = [np.linalg.lstsq(jacobian[rows], errors[rows], rcond=None)[0] for rows in others]
        return np.asarray(np.std(steps, axis=0) * math.sqrt(len(steps) - 1))

    def boards(self, parameters: Floats) -> Floats:
        return np.linalg.inv(self.camera(parameters)) @ self.holders @ self._grip @ to_frame(parameters[6:12])


def _scale_of(parameters: Floats) -> float:
    return math.exp(np.clip(parameters[12:].sum(), -5, 5))


def _closed_form_solution(holders: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Solves `holder @ grip = camera @ seen` by Kronecker products: first rotations, then translations."""
    turns = holders[:, :3, :3]
    left, _, right = np.linalg.svd(sum(map(np.kron, turns, seen[:, :3, :3])))
    camera, grip = np.eye(4), np.eye(4)
    for frame, vector in ((camera, left[:, 0]), (grip, right[0])):
        matrix = vector.reshape(3, 3)
        frame[:3, :3] = nearest_rotation(matrix * np.sign(np.linalg.det(matrix)))
    terms = np.concatenate([np.broadcast_to(np.eye(3), turns.shape), -turns], axis=2).reshape(-1, 6)
    gaps = holders[:, :3, 3] - seen[:, :3, 3] @ camera[:3, :3].T
    camera[:3, 3], grip[:3, 3] = np.linalg.lstsq(terms, gaps.ravel(), rcond=None)[0].reshape(2, 3)
    return camera, grip


def _rotation_spread_deg(poses: Sequence[Floats]) -> tuple[float, float]:
    turns = Rotation.from_matrix(np.array(poses)[:, :3, :3])
    spread = np.linalg.svd((turns.mean().inv() * turns).as_rotvec(degrees=True), compute_uv=False)
    main, second, third = spread / math.sqrt(len(poses))
    return float(main), math.hypot(second, third)


def _check_poses(poses: Sequence[Floats]) -> None:
    if len(poses) < MIN_POSES:
        raise RobotStackError(
            f"The board was seen in {len(poses)} pose(s), and a fit needs {MIN_POSES}; "
            f"show it in {GOOD_POSES} or more."
        )
    main_deg, other_deg = _rotation_spread_deg(poses)
    if main_deg < _MIN_TURN_DEG:
        raise RobotStackError(
            "The gripper turned too little between poses; turn it 20 degrees each way about two axes or more."
        )
    if other_deg < _MIN_TURN_DEG:
        raise RobotStackError(
            "The gripper turned about one axis only; turn it 20 degrees each way about another as well."
        )


def _check_grip(chain: _KinematicChain) -> None:
    errors_m = chain.errors_m(chain.free)
    if slip := _find_slip(chain, errors_m):
        raise RobotStackError(
            f"The board slipped, or the camera moved, by about {slip * 1000:.0f} mm part of the way through; "
            "fix both firmly, and start again."
        )
    if not rms(errors_m) <= _MAX_RESIDUAL_M:
        raise _disagreement(rms(errors_m))


def _find_slip(chain: _KinematicChain, errors_m: Floats) -> float | None:
    """The size of a lasting move of the board on what holds it, if one explains most of the errors."""
    view, camera = chain.corners.view, chain.camera(chain.free)
    points = chain.corners.placed(camera @ chain.boards(chain.free), chain.scale)

    def motions(axes: Floats, arms: Floats) -> Floats:
        """(n, 3, 6): how the corners move with a shift along, or a turn about, each column of `axes`."""
        return np.concatenate([axes, np.cross(axes, arms[:, :, None], axis=1)], axis=2)

    of_camera = motions(np.broadcast_to(np.eye(3), (len(view), 3, 3)), points)
    of_grip = motions(chain.holders[view, :3, :3], points - chain.holders[view, :3, 3])
    of_scale = (points - camera[:3, 3])[:, :, None]
    best_m, slip_m = rms(errors_m) / 2, 0.0
    for first in range(2, len(chain.holders) - 1):
        later = of_grip * (view >= first)[:, None, None]
        terms = np.concatenate([of_camera, of_grip, of_scale, later], axis=2)
        step = np.linalg.lstsq(terms.reshape(errors_m.size, -1), errors_m.ravel(), rcond=None)[0]
        if (left_m := rms(errors_m - terms @ step)) < best_m:
            best_m, slip_m = left_m, rms(of_grip @ step[-6:])
    return slip_m if slip_m > _MIN_SLIP_M else None


def _check_scale(chain: _KinematicChain) -> list[str]:
    error = abs(chain.scale - 1)
    finding = f"By the arm's motion, the board's squares are {chain.scale:.1%} of the size given"
    fix = "measure them and give that as --square-mm, and check that the intrinsics are this camera's"
    if error > max(_MAX_SCALE_ERROR, 3 * chain.scale_deviation):
        raise RobotStackError(f"{finding}; {fix}.")
    return [f"{finding}; {fix}."] if error > max(_GOOD_SCALE_ERROR, 2 * chain.scale_deviation) else []


def _disagreement(residual_m: float) -> RobotStackError:
    return RobotStackError(
        f"The camera and the arm disagree by {residual_m * 1000:.1f} mm on where the board was, and the "
        f"limit is {_MAX_RESIDUAL_M * 1000:.0f}; check that the board cannot slip or bend, that the "
        "intrinsics are this camera's, that the rig file has its `mount` and `arm.model` right, and that "
        "the arm's joints are zeroed."
    )
