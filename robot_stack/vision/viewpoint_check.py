"""Whether each camera still stands where its reference image was taken.

Most of an image may change between episodes, so nothing is decided by majority. A camera is in place if the
landmarks that have stayed put, however few, together rule out every shift, roll and zoom.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robot_stack.core.types import Floats, Image, Integers
from robot_stack.vision.landmarks import Field, Landmarks, edge_field

_ASPECT_TOLERANCE = 0.01
_JITTER_PX = 1.0
"""This and the lengths below are at the landmarks' scale, about 320x240."""
_AGREEMENT_PX = 0.4
_MIN_GRIP = 0.15
_REFERENCE_GRIP = 2 * _MIN_GRIP
"""A reference needs some to spare, as part of it will be hidden."""
_GRAIN = 6.0
"""Levels a pixel. Sensor noise matches itself, so fainter edges do not make an image recognisable."""
_SWAP_MARGIN = 2
_BATCH = 32

_SCOUTS = 64
_REACH_PX = 40
_FIT_PX = 1.5
_MIN_GROUP = 3
_MAX_GROUPS = 4
_MAX_STRETCH = 0.15
_DAMPING = np.diag([1e-6, 1e-6, 0.02, 0.02])
_TOP = 0.15
"""The top of an image is this share of its height in the middle, and arches down at the sides."""
_ARCH = 2.0
_MIN_SUPPORT = 2.5
_MIN_TOP_SHARE = 0.05

_JITTERS = (
    _JITTER_PX / 4 * np.array([(x, y) for x in range(-4, 5) for y in range(-4, 5) if math.hypot(x, y) <= 4])
)


@dataclass(frozen=True)
class _View:
    image: Image
    marks: Landmarks


@dataclass(frozen=True)
class _Motion:
    """Of the image, about its centre."""

    shift_px: complex
    """Right, and down."""
    factor: complex
    """Its size is the zoom, and its angle the roll, clockwise."""
    grip: float


def check_views(references: Mapping[str, Image], images: Mapping[str, Image]) -> dict[str, str]:
    """A sentence for each camera that is not where its reference was taken. One with none is skipped."""
    views = {name: _View(image, Landmarks(edge_field(image))) for name, image in references.items()}
    complaints = {name: _complain(name, views, images[name]) for name in images if name in views}
    return {name: complaint for name, complaint in complaints.items() if complaint}


def is_recognisable(image: Image) -> bool:
    """Whether an image has enough structure to serve as a reference."""
    field = edge_field(image, _GRAIN)
    return _count_held(Landmarks(field), field, _REFERENCE_GRIP) > 0


def _complain(name: str, views: Mapping[str, _View], picture: Image) -> str | None:
    field, reference = edge_field(picture), views[name].image
    alike = {key: view.marks for key, view in views.items() if _same_aspect(view.image, picture)}
    held = {key: _count_held(marks, field) for key, marks in alike.items()}
    # Two views may both hold, through something that they share, such as a caption.
    if max(held.values(), default=0) > _SWAP_MARGIN * held.get(name, 0):
        return _swapped(name, max(held, key=held.__getitem__))
    if held.get(name):
        return None
    if name not in alike:
        now, then = (f"{image.shape[1]}x{image.shape[0]}" for image in (picture, reference))
        return _unrecognised(name, f"its image is {now} and its reference {then}; restore the aspect ratio")
    if motion := _estimate(alike.pop(name), field):
        words = _describe(motion, picture.shape[1] / field.shape[1])
        return f"Camera {name!r} has moved{words}; put it back."
    for other, marks in alike.items():
        if (motion := _estimate(marks, field)) and motion.grip > _MIN_GRIP:
            return _swapped(name, other)
    if not is_recognisable(picture):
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
    return math.isclose(
        first.shape[1] / first.shape[0], second.shape[1] / second.shape[0], rel_tol=_ASPECT_TOLERANCE
    )


def _count_held(marks: Landmarks, field: Field, min_grip: float = _MIN_GRIP) -> int:
    """How many landmarks have stayed put, or 0 unless they rule out every motion."""
    found, shifts = marks.track(field, np.arange(len(marks.places_px)), np.zeros_like(marks.places_px))
    near = np.flatnonzero(np.linalg.norm(shifts, axis=1) < _JITTER_PX + _AGREEMENT_PX)
    # Uniqueness is dear to test, and a few landmarks from all over the image are usually enough.
    batches = math.ceil(len(near) / _BATCH)
    kept: list[int] = []
    for batch in range(batches):
        kept += [row for row in near[batch::batches] if marks.is_unique(found[row])]
        if _grip(marks, _agreeing(marks, found[kept], shifts[kept])) > min_grip:
            return len(near)
    return 0


def _agreeing(marks: Landmarks, chosen: Integers, shifts_px: Floats) -> Integers:
    """Those that share the likeliest jitter."""
    misfits = np.linalg.norm(shifts_px[:, None] - _JITTERS @ marks.senses[chosen], axis=2) / _AGREEMENT_PX
    best = np.maximum(0, 1 - misfits**2).sum(axis=0).argmax()
    return np.asarray(chosen[misfits[:, best] < 1])


def _flows(marks: Landmarks, chosen: Integers) -> Floats:
    """(n, 2, 4): how each landmark moves with a shift right, a shift down, a zoom and a roll."""
    x, y = (marks.places_px[chosen] - marks.centre_px).T / marks.spread_px
    one, zero = np.ones_like(x), np.zeros_like(x)
    return np.array([[one, zero, x, -y], [zero, one, y, x]]).transpose(2, 0, 1)


def _grip(marks: Landmarks, chosen: Integers) -> float:
    """How many landmarks, in effect, would sense the motion that they sense least."""
    sensed = (marks.senses[chosen] @ _flows(marks, chosen)).reshape(-1, 4)
    return float(np.linalg.eigvalsh(sensed.T @ sensed)[0])


def _fit(marks: Landmarks, chosen: Integers, shifts_px: Floats) -> Floats:
    """The shift, zoom and roll that explain the shifts. A small group is taken to have only shifted."""
    sensed = (marks.senses[chosen] @ _flows(marks, chosen)).reshape(-1, 4)
    measured = (marks.senses[chosen] @ shifts_px[..., None]).ravel()
    return np.asarray(np.linalg.solve(sensed.T @ sensed + _DAMPING, sensed.T @ measured), np.float64)


def _estimate(marks: Landmarks, field: Field) -> _Motion | None:
    """Of the groups of corners that moved as one, the motion that best explains the top of the image.

    An upright camera sees the room there, and the background and the objects lower down.
    """
    across, down = (marks.places_px / (2 * marks.centre_px)).T
    top = np.flatnonzero(down < _TOP + _ARCH * (across - 0.5) ** 2)
    scouts = _scouts(marks)
    guesses = np.array([marks.search(field, index, _REACH_PX) for index in scouts]).reshape(-1, 2)
    found, shifts = marks.track(field, scouts, guesses)
    starts, steps = (np.asarray(pairs @ (1, 1j), np.complex128) for pairs in (marks.places_px[found], shifts))
    best, most = None, max(_MIN_SUPPORT, _MIN_TOP_SHARE * len(top))
    for group in itertools.islice(_groups(starts, starts + steps), _MAX_GROUPS):
        chosen, moves = found[group], shifts[group]
        for _ in range(2):  # The first round's witnesses correct the group's guess.
            witnesses, seen = marks.track(field, top, _flows(marks, top) @ _fit(marks, chosen, moves))
            chosen, moves = np.append(found[group], witnesses), np.vstack([shifts[group], seen])
        support = np.linalg.eigvalsh(marks.senses[witnesses].sum(axis=0))[0]  # One straight edge gives none.
        if support > most:
            shift, stretch = _fit(marks, chosen, moves).reshape(2, 2) @ (1, 1j)
            best, most = _Motion(shift, 1 + stretch / marks.spread_px, _grip(marks, chosen)), support
    return best


def _scouts(marks: Landmarks) -> Integers:
    """Corners, spread out evenly, and most closely where they are rare."""
    corners = np.flatnonzero(marks.is_corner)
    places = marks.places_px[corners] @ (1, 1j)
    distances = abs(places[:, None] - places)
    gaps = np.full(len(corners), 1e3)
    weights = 1 / (distances < 40).sum(axis=1)
    chosen = []
    for _ in range(min(_SCOUTS, len(corners))):
        chosen.append((gaps * weights).argmax())
        gaps = np.minimum(gaps, distances[chosen[-1]])
    return np.array([index for index in corners[chosen] if marks.is_unique(index)], np.int64)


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
    if motion.grip > _MIN_GRIP:
        parts += [
            (roll_deg, 1, f"{abs(roll_deg):.1f} degrees", "clockwise", "anticlockwise"),
            (zoom, 0.02, f"{abs(zoom):.0%}", "closer", "further away"),
        ]
    said = [
        f"{size} {more if value > 0 else less}"
        for value, least, size, more, less in parts
        if abs(value) >= least
    ]
    return f", and the scene now appears about {' and '.join(said)}" if said else ""
