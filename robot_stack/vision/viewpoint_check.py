"""Checks that each camera still stands where its reference image was taken.

Most of an image may change between episodes, so no majority vote would work. A camera is in place if its
stationary landmarks, however few, together rule out every shift, roll and zoom.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robot_stack.core.types import Floats, Image, Integers
from robot_stack.vision.landmarks import EdgeField, Landmarks, edge_field

_ASPECT_TOLERANCE = 0.01
_JITTER_PX = 1.0
"""The tolerated image shift. All pixel lengths in this module are at the landmarks' scale, about 320x240."""
_AGREEMENT_PX = 0.4
_MIN_CONSTRAINT = 0.15
_REFERENCE_CONSTRAINT = 2 * _MIN_CONSTRAINT
"""A reference needs a margin, because objects will hide part of it."""
_NOISE_LEVELS = 6.0
"""Grey levels a pixel. Fainter edges may be sensor noise, and do not make an image recognisable."""
_SWAP_MARGIN = 2
_BATCH = 32

_SEED_CORNERS = 64
_REACH_PX = 40
_FIT_PX = 1.5
_MIN_GROUP = 3
_MAX_GROUPS = 4
_MAX_STRETCH = 0.15
_DAMPING = np.diag([1e-6, 1e-6, 0.02, 0.02])
_TOP = 0.15
"""The "top" region covers this share of the height in the middle, and more towards the sides."""
_ARCH = 2.0
_MIN_SUPPORT = 2.5
_MIN_TOP_SHARE = 0.05

_JITTERS = (
    _JITTER_PX / 4 * np.array([(x, y) for x in range(-4, 5) for y in range(-4, 5) if math.hypot(x, y) <= 4])
)


@dataclass(frozen=True)
class _Motion:
    """The motion of an image about its centre."""

    shift_px: complex
    """The real part is to the right, and the imaginary part is down."""
    factor: complex
    """Its magnitude is the zoom, and its angle is the clockwise roll."""
    constraint: float


def check_views(references: Mapping[str, Image], images: Mapping[str, Image]) -> dict[str, str]:
    """A message for each camera that has moved or cannot be recognised. One with no reference is skipped."""
    views = {name: Landmarks(edge_field(image)) for name, image in references.items()}
    failures = {name: _check_view(name, images[name], references, views) for name in images if name in views}
    return {name: failure for name, failure in failures.items() if failure}


def matching_view(references: Mapping[str, Image], image: Image) -> str | None:
    """The name of the reference that was taken from where the camera stands now, if any was."""
    field = edge_field(image)
    stationary = {
        name: _count_stationary(Landmarks(edge_field(reference)), field)
        for name, reference in references.items()
        if _same_aspect(reference, image)
    }
    return max(filter(stationary.get, stationary), key=stationary.__getitem__, default=None)


def is_recognisable(image: Image) -> bool:
    """Whether an image has enough structure to serve as a reference."""
    field = edge_field(image, _NOISE_LEVELS)
    return _count_stationary(Landmarks(field), field, _REFERENCE_CONSTRAINT) > 0


def _check_view(
    name: str, current: Image, references: Mapping[str, Image], views: Mapping[str, Landmarks]
) -> str | None:
    field, reference = edge_field(current), references[name]
    alike = {key: views[key] for key, image in references.items() if _same_aspect(image, current)}
    stationary = {key: _count_stationary(landmarks, field) for key, landmarks in alike.items()}
    # Two references may both match through something that they share, such as a caption.
    if max(stationary.values(), default=0) > _SWAP_MARGIN * stationary.get(name, 0):
        return _swapped(name, max(stationary, key=stationary.__getitem__))
    if stationary.get(name):
        return None
    if name not in alike:
        now, then = (f"{image.shape[1]}x{image.shape[0]}" for image in (current, reference))
        return _unrecognised(name, f"its image is {now} and its reference {then}; restore the aspect ratio")
    if motion := _estimate(alike.pop(name), field):
        words = _describe(motion, current.shape[1] / field.shape[1])
        return f"Camera {name!r} has moved{words}; put it back."
    for other, landmarks in alike.items():
        if (motion := _estimate(landmarks, field)) and motion.constraint > _MIN_CONSTRAINT:
            return _swapped(name, other)
    if not is_recognisable(current):
        return _unrecognised(name, "its image is nearly blank; uncover the lens, or turn the lights on")
    if not is_recognisable(reference):
        return _unrecognised(name, "its reference has too little structure; take a new one")
    return f"Camera {name!r} has moved, or its fixed surroundings are hidden; clear its view, or put it back."


def _swapped(name: str, other: str) -> str:
    return (
        f"Camera {name!r} shows the reference view of {other!r}, so the cameras are swapped; swap them back."
    )


def _unrecognised(name: str, reason: str) -> str:
    return f"Camera {name!r} cannot be recognised, as {reason}."


def _same_aspect(first: Image, second: Image) -> bool:
    one, other = (image.shape[1] / image.shape[0] for image in (first, second))
    return math.isclose(one, other, rel_tol=_ASPECT_TOLERANCE)


def _count_stationary(landmarks: Landmarks, field: EdgeField, min_constraint: float = _MIN_CONSTRAINT) -> int:
    """The number of landmarks that have not moved, or 0 if they do not rule out every camera motion."""
    places = landmarks.places_px
    found, shifts = landmarks.track(field, np.arange(len(places)), np.zeros_like(places))
    near = np.flatnonzero(np.linalg.norm(shifts, axis=1) < _JITTER_PX + _AGREEMENT_PX)
    # Uniqueness is slow to test, and a few landmarks from all over the image are usually enough.
    batches = math.ceil(len(near) / _BATCH)
    kept: list[int] = []
    for batch in range(batches):
        kept += [row for row in near[batch::batches] if landmarks.is_unique(found[row])]
        if _constraint(landmarks, _agreeing(landmarks, found[kept], shifts[kept])) > min_constraint:
            return len(near)
    return 0


def _agreeing(landmarks: Landmarks, chosen: Integers, shifts_px: Floats) -> Integers:
    """The chosen landmarks whose shifts agree with the most likely small shift of the whole image."""
    expected_px = _JITTERS @ landmarks.projections[chosen]
    misfits = np.linalg.norm(shifts_px[:, None] - expected_px, axis=2) / _AGREEMENT_PX
    best = np.maximum(0, 1 - misfits**2).sum(axis=0).argmax()
    return np.asarray(chosen[misfits[:, best] < 1])


def _jacobians(landmarks: Landmarks, chosen: Integers) -> Floats:
    """(n, 2, 4): how each landmark moves with a shift right, a shift down, a zoom and a roll."""
    x, y = (landmarks.places_px[chosen] - landmarks.centre_px).T / landmarks.spread_px
    one, zero = np.ones_like(x), np.zeros_like(x)
    return np.array([[one, zero, x, -y], [zero, one, y, x]]).transpose(2, 0, 1)


def _constraint(landmarks: Landmarks, chosen: Integers) -> float:
    """How well landmarks constrain the motion: the smallest eigenvalue of their information matrix."""
    observed = (landmarks.projections[chosen] @ _jacobians(landmarks, chosen)).reshape(-1, 4)
    return float(np.linalg.eigvalsh(observed.T @ observed)[0])


def _fit(landmarks: Landmarks, chosen: Integers, shifts_px: Floats) -> Floats:
    """The least-squares shift, zoom and roll. Damping makes a small group give a pure shift."""
    observed = (landmarks.projections[chosen] @ _jacobians(landmarks, chosen)).reshape(-1, 4)
    measured = (landmarks.projections[chosen] @ shifts_px[..., None]).ravel()
    return np.asarray(np.linalg.solve(observed.T @ observed + _DAMPING, observed.T @ measured), np.float64)


def _estimate(landmarks: Landmarks, field: EdgeField) -> _Motion | None:
    """Tries each group of corners that moved together, and gives the motion that best fits the top region.

    An upright camera sees the room there, which stays fixed. The table's contents, lower down, change.
    """
    across, down = (landmarks.places_px / (2 * landmarks.centre_px)).T
    top = np.flatnonzero(down < _TOP + _ARCH * (across - 0.5) ** 2)
    seeds = _seed_corners(landmarks)
    guesses = np.array([landmarks.search(field, index, _REACH_PX) for index in seeds]).reshape(-1, 2)
    found, shifts = landmarks.track(field, seeds, guesses)
    starts = np.asarray(landmarks.places_px[found] @ (1, 1j), np.complex128)
    steps = np.asarray(shifts @ (1, 1j), np.complex128)
    best, best_support = None, max(_MIN_SUPPORT, _MIN_TOP_SHARE * len(top))
    for group in itertools.islice(_groups(starts, starts + steps), _MAX_GROUPS):
        chosen, moves = found[group], shifts[group]
        for _ in range(2):  # The first round's inliers correct the group's guess.
            predicted = _jacobians(landmarks, top) @ _fit(landmarks, chosen, moves)
            inliers, seen = landmarks.track(field, top, predicted)
            chosen, moves = np.append(found[group], inliers), np.vstack([shifts[group], seen])
        # One straight edge gives no support.
        support = np.linalg.eigvalsh(landmarks.projections[inliers].sum(axis=0))[0]
        if support > best_support:
            shift, stretch = _fit(landmarks, chosen, moves).reshape(2, 2) @ (1, 1j)
            best = _Motion(shift, 1 + stretch / landmarks.spread_px, _constraint(landmarks, chosen))
            best_support = support
    return best


def _seed_corners(landmarks: Landmarks) -> Integers:
    """Unique corners to search for, spread over the image with a preference for sparse regions."""
    corners = np.flatnonzero(landmarks.is_corner)
    places = landmarks.places_px[corners] @ (1, 1j)
    distances = abs(places[:, None] - places)
    gaps = np.full(len(corners), 1e3)
    weights = 1 / (distances < 40).sum(axis=1)
    chosen = []
    for _ in range(min(_SEED_CORNERS, len(corners))):
        chosen.append((gaps * weights).argmax())
        gaps = np.minimum(gaps, distances[chosen[-1]])
    return np.array([index for index in corners[chosen] if landmarks.is_unique(index)], np.int64)


def _groups(starts: NDArray[np.complex128], ends: NDArray[np.complex128]) -> Iterator[Integers]:
    """Sets of points that one shift, roll and zoom explains, largest first."""
    first, second = np.nonzero(np.triu(starts[:, None] != starts))
    factors = (ends[first] - ends[second]) / (starts[first] - starts[second])
    predicted = ends[first, None] + factors[:, None] * (starts - starts[first, None])
    fits = (abs(predicted - ends) < _FIT_PX)[abs(factors - 1) < _MAX_STRETCH]
    while fits.sum(axis=1).max(initial=0) >= _MIN_GROUP:
        group = np.flatnonzero(fits[fits.sum(axis=1).argmax()])
        yield group
        fits[:, group] = False


def _describe(motion: _Motion, scale: float) -> str:
    """`scale` turns the landmarks' pixels into the camera's."""
    shift, zoom = motion.shift_px, abs(motion.factor) - 1
    roll_deg = math.degrees(math.atan2(motion.factor.imag, motion.factor.real))
    least_px = max(_JITTER_PX, abs(shift) / 5)
    parts = [
        (shift.real, least_px, f"{abs(shift.real) * scale:.0f} px", "right", "left"),
        (shift.imag, least_px, f"{abs(shift.imag) * scale:.0f} px", "down", "up"),
    ]
    if motion.constraint > _MIN_CONSTRAINT:
        parts += [
            (roll_deg, 1, f"{abs(roll_deg):.1f} degrees", "clockwise", "anticlockwise"),
            (zoom, 0.02, f"{abs(zoom):.0%}", "closer", "further away"),
        ]
    phrases = [
        f"{size} {more if value > 0 else less}"
        for value, least, size, more, less in parts
        if abs(value) >= least
    ]
    return f", and the scene now appears about {' and '.join(phrases)}" if phrases else ""
