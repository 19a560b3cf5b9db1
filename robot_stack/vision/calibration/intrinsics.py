"""Fits a camera's intrinsics to detections of a board."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Floats
from robot_stack.robot.calibration import Intrinsics
from robot_stack.vision.calibration.boards import BoardDetection
from robot_stack.vision.calibration.coverage import Coverage
from robot_stack.vision.calibration.geometry import locate
from robot_stack.vision.calibration.lens_model import MAX_CORNER_ERROR, MAX_FOCAL_ERROR, fit_lens

MIN_VIEWS, GOOD_VIEWS = 3, 15
MIN_TILT_DEG, GOOD_TILT_DEG = 2, 30
GOOD_COVERAGE = 0.6

_MAX_RESIDUAL_PX, _GOOD_RESIDUAL_PX = 1.5, 0.7
"""Limits for images up to `_USUAL_SIDE_PX` long. They grow in proportion for larger ones."""
_USUAL_SIDE_PX = 1280
_GOOD_FOCAL_ERROR = 0.01
_SAME_VIEW_PX = 3
_MAX_HIDDEN = 0.25
_NEARLY_PARALLEL_DEG = 10
_TILT_ADVICE = "tilt the board about 30 degrees up, down, left and right between images"
_UNCERTAIN_CORNERS = "These views do not fix the distortion, so do not trust it near the image's corners."


@dataclass(frozen=True)
class IntrinsicsFit:
    intrinsics: Intrinsics
    residual_px: float
    """The root mean square distance between the corners seen and those predicted."""
    residuals_px: Mapping[str, float]
    """The residual of each image that was used, by name."""
    coverage: float
    """The share of the image in which corners were seen."""
    coverage_map: tuple[str, ...]
    focal_error: float
    """One standard deviation, as a share of the focal length."""
    terms: tuple[str, ...]
    """The distortion coefficients that the views supported."""
    cautions: tuple[str, ...] = ()


def fit_intrinsics(detections: Mapping[str, BoardDetection], width: int, height: int) -> IntrinsicsFit:
    """`detections` are keyed by their images' names. Up to a fifth may be left out as outliers."""
    views = _distinct(detections)
    if len(views) < MIN_VIEWS:
        cause = f"The board is in only {len(views)} of the images"
        if len(views) < len(detections):
            cause = f"The {len(detections)} images of the board repeat the same {len(views)} view(s)"
        raise RobotStackError(
            f"{cause}, and a fit needs {MIN_VIEWS} different views; take about {GOOD_VIEWS}."
        )
    slack = max(1.0, max(width, height) / _USUAL_SIDE_PX)
    # What covers a board also shifts the corners at its edge, and may bend the paper.
    spare = len(views) // 5
    most_hidden = sorted(views, key=lambda name: -views[name].hidden)[:spare]
    covered = [name for name in most_hidden if views[name].hidden > _MAX_HIDDEN]
    views = {name: view for name, view in views.items() if name not in covered}
    fit = _solve(views, width, height)
    limit_px = max(3 * float(np.median(list(fit.residuals_px.values()))), _GOOD_RESIDUAL_PX * slack)
    worst_first = sorted(views, key=lambda name: -fit.residuals_px[name])
    poor = [name for name in worst_first[: spare - len(covered)] if fit.residuals_px[name] > limit_px]
    if poor:
        views = {name: view for name, view in views.items() if name not in poor}
        fit = _solve(views, width, height)
    tilt = tilt_deg(fit.intrinsics, list(views.values()))
    _check(fit, list(views.values()), tilt, slack)
    cautions = list(_cautions(fit, tilt, slack, Coverage.of(list(views.values()), width, height).gaps))
    if covered:
        cautions.append(f"Left out, as part of the board is hidden: {', '.join(covered)}.")
    if poor:
        cautions.append(f"Left out for fitting badly, as blurred images do: {', '.join(poor)}.")
    return replace(fit, cautions=(*cautions, *fit.cautions))


def tilt_deg(optics: Intrinsics, detections: Sequence[BoardDetection]) -> float:
    """The widest angle between the board's planes in two detections."""
    normals: Floats = np.array([locate(optics, each)[:3, 2] for each in detections])
    return math.degrees(math.acos(min(1.0, np.abs(normals @ normals.T).min())))


def _distinct(detections: Mapping[str, BoardDetection]) -> dict[str, BoardDetection]:
    """Drops repeated views, which add no information but would make the fit look more certain."""

    def same(one: BoardDetection, other: BoardDetection) -> bool:
        shared, here, there = np.intersect1d(one.ids, other.ids, return_indices=True)
        return len(shared) > 0 and np.abs(one.pixels[here] - other.pixels[there]).mean() < _SAME_VIEW_PX

    views: dict[str, BoardDetection] = {}
    for name, detection in detections.items():
        if not any(same(detection, view) for view in views.values()):
            views[name] = detection
    return views


def _solve(views: Mapping[str, BoardDetection], width: int, height: int) -> IntrinsicsFit:
    if (lens := fit_lens(list(views.values()), width, height)) is None:
        raise RobotStackError(f"No camera fits these views; {_TILT_ADVICE}.")
    coverage = Coverage.of(list(views.values()), width, height)
    return IntrinsicsFit(
        intrinsics=lens.optics,
        residual_px=lens.residual_px,
        residuals_px=dict(zip(views, lens.residuals_px, strict=True)),
        coverage=coverage.share,
        coverage_map=coverage.text_map,
        focal_error=lens.focal_error,
        terms=lens.terms,
        cautions=(_UNCERTAIN_CORNERS,) * (lens.corner_error > MAX_CORNER_ERROR),
    )


def _check(fit: IntrinsicsFit, views: Sequence[BoardDetection], tilt: float, slack: float) -> None:
    if not fit.residual_px <= _MAX_RESIDUAL_PX * slack:
        raise RobotStackError(
            f"The corners miss the fit by {fit.residual_px:.1f} px, and the limit is "
            f"{_MAX_RESIDUAL_PX * slack:.1f}; keep the board flat and still, and the focus and zoom fixed. "
            "A wide lens also needs views in the image's corners."
        )
    # Face-on views fit any focal length, and their noise alone can make them look a few degrees apart.
    facing = min(abs(locate(fit.intrinsics, view)[2, 2]) for view in views)
    if tilt < MIN_TILT_DEG or facing > math.cos(math.radians(_NEARLY_PARALLEL_DEG)):
        raise RobotStackError(
            f"All the views are parallel or face-on, which hides the focal length; {_TILT_ADVICE}."
        )
    optics = fit.intrinsics
    centred = 0 < optics.cx < optics.width and 0 < optics.cy < optics.height
    if not (fit.focal_error <= MAX_FOCAL_ERROR and centred and min(optics.fx, optics.fy) > 0):
        raise RobotStackError(
            f"These views leave the focal length or the centre uncertain; come closer, and {_TILT_ADVICE}."
        )


def _cautions(fit: IntrinsicsFit, tilt: float, slack: float, gaps: str) -> Iterator[str]:
    if len(fit.residuals_px) < GOOD_VIEWS:
        yield f"Only {len(fit.residuals_px)} views were used; {GOOD_VIEWS} or more are better."
    if fit.coverage < GOOD_COVERAGE:
        yield (
            f"The board covered {fit.coverage:.0%} of the image, and distortion elsewhere is a guess; "
            f"show it at the edges too, first at the {gaps}."
        )
    if tilt < _NEARLY_PARALLEL_DEG:
        yield (
            f"The views are within {tilt:.0f} degrees of parallel, so the focal length may be out by 10% or "
            f"more; {_TILT_ADVICE}."
        )
    elif fit.focal_error > _GOOD_FOCAL_ERROR or tilt < GOOD_TILT_DEG:
        yield (
            f"The views differ by up to {tilt:.0f} degrees, and fix the focal length to "
            f"{fit.focal_error:.1%}; {_TILT_ADVICE}."
        )
    if fit.residual_px > _GOOD_RESIDUAL_PX * slack:
        yield f"A residual of {fit.residual_px:.2f} px is high; keep the board flat and still."
