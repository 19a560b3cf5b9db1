"""Fits the lens model with as many distortion terms as the views support, and never one that folds back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.projection import folds_back
from robot_stack.vision.calibration.boards import BoardDetection

_TERMS = ("k1", "k2", "p1", "p2", "k3")
_FIX = {
    "k1": cv2.CALIB_FIX_K1,
    "k2": cv2.CALIB_FIX_K2,
    "p1": cv2.CALIB_ZERO_TANGENT_DIST,
    "k3": cv2.CALIB_FIX_K3,
}
_RICHER_MODELS = (("k1", "k2"), ("k1", "k2", "k3"), ("k1", "k2", "p1", "p2"), _TERMS)
MAX_CORNER_ERROR = 0.02
MAX_FOCAL_ERROR = 0.05


@dataclass(frozen=True)
class LensFit:
    optics: Intrinsics
    terms: tuple[str, ...]
    """The distortion coefficients that were fitted."""
    residual_px: float
    residuals_px: list[float]
    """For each view."""
    focal_error: float
    corner_error: float
    """One standard deviation of the highest radial term's effect at the image's corners, as a share."""


def typical_optics(width: int, height: int) -> Intrinsics:
    """An initial guess, which is also good enough to tell views apart."""
    focal = max(width, height)
    return Intrinsics(width=width, height=height, fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2)


def fit_lens(views: Sequence[BoardDetection], width: int, height: int) -> LensFit | None:
    """The best of the models that hold out to the image's corners.

    Those that fix the focal length come first, and then those that fix the distortion at the corners. The
    Bayesian information criterion decides among the rest.
    """
    count = 2 * sum(len(view.pixels) for view in views)

    def rank(fit: LensFit) -> tuple[bool, bool, float]:
        criterion = 2 * count * math.log(max(fit.residual_px, 1e-6)) + len(fit.terms) * math.log(count)
        return not fit.focal_error <= MAX_FOCAL_ERROR, not fit.corner_error <= MAX_CORNER_ERROR, criterion

    usable = (fit for fit in _candidates(views, typical_optics(width, height)) if not folds_back(fit.optics))
    return min(usable, key=rank, default=None)


def _candidates(views: Sequence[BoardDetection], start: Intrinsics) -> Iterator[LensFit]:
    if pinhole := _solve(views, start, ()):
        yield pinhole
    if simplest := _solve(views, start, ("k1",)):
        yield simplest
        # Barrel distortion by k1 alone always folds back somewhere. With k2 above 0.45 k1², it never does.
        k1 = simplest.optics.distortion[0]
        unfolded = simplest.optics.model_copy(update={"distortion": (k1, 0.6 * k1**2, 0.0, 0.0, 0.0)})
        if k1 < 0 and (refitted := _solve(views, unfolded, ("k1",))):
            yield refitted
    yield from filter(None, (_solve(views, start, terms) for terms in _RICHER_MODELS))


def _solve(views: Sequence[BoardDetection], start: Intrinsics, terms: tuple[str, ...]) -> LensFit | None:
    width, height = start.width, start.height
    try:
        residual, matrix, distortion, _, _, deviations, _, residuals = cv2.calibrateCameraExtended(
            [view.points_m.astype(np.float32) for view in views],
            [view.pixels.astype(np.float32) for view in views],
            (width, height),
            start.matrix,
            np.array(start.distortion),
            flags=cv2.CALIB_USE_INTRINSIC_GUESS
            | sum(flag for term, flag in _FIX.items() if term not in terms),
            criteria=(cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 60, 1e-9),
        )
        fx, _, cx, _, fy, cy = matrix.ravel().tolist()[:6]
        optics = Intrinsics(
            width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, distortion=distortion.ravel().tolist()
        )
    except (cv2.error, ValueError):
        return None
    spread, r2 = np.abs(deviations.ravel()), (width / 2 / fx) ** 2 + (height / 2 / fy) ** 2
    corner_error = spread[8] * r2**3 if "k3" in terms else spread[5] * r2**2
    focal_error = float((spread[:2] / np.abs([fx, fy])).max())
    return LensFit(
        optics, terms, float(residual), residuals.ravel().tolist(), focal_error, float(corner_error)
    )
