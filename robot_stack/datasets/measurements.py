"""Measures an episode's streams for the quality check: rates, gaps, skew, brightness and joint travel."""

from collections.abc import Mapping
from typing import get_args

import h5py
import numpy as np

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.images import brightness
from robot_stack.core.records import Record
from robot_stack.core.types import Floats, Integers
from robot_stack.robot.messages import FrameClock

_BLOCK_ROWS = 4096
_MOVING_RAD_S = 0.1
_FOREIGN_CLOCK = get_args(FrameClock).index("foreign_clock")
_STILL = 0.001
"""In radians or metres."""
_ANSWER_WITHIN_S = 0.5
_MAX_TRAVEL_SAMPLES = 2000
_BRIGHTNESS_EVERY_S = 0.5
_MAX_BRIGHTNESS_SAMPLES = 16
"""For each camera. It is kept low because the operator waits for the result."""


class Timing(Record):
    samples: int
    rate_hz: float
    nominal_hz: float | None
    """The rate that the device was set to, or None if it has no steady rate."""
    gap_s: float
    """The longest time without a sample, including at the start and the end of the episode."""
    backwards: int = 0
    """How many samples have an earlier stamp than the sample before."""


class CameraTiming(Timing):
    lost: int
    skew_s: float
    """The 95th percentile of the difference between a frame's stamp and that of the newest arm state."""
    frozen_s: float
    """The longest that the arm moved while the image stayed the same to the byte."""
    brightness: float
    """The brightness, from 0 to 1, of the darkest of a few evenly spaced frames."""
    foreign_stamps: int = 0
    """How many frames came with a stamp that was not on this machine's clock."""


class Measurements(Record):
    duration_s: float
    state: Timing
    command: Timing
    cameras: dict[str, CameraTiming]
    travel: tuple[float, ...]
    """The range of each measured column."""
    commanded_travel: tuple[float, ...]
    unanswered: tuple[tuple[float, float], ...] = ()
    """For each column, how far the commands fell and rose after its measured value last changed."""
    start: tuple[float, ...] = ()
    """The first state."""
    trip: str | None = None
    """Why the guard stopped the arm."""


def latest_rows(stamps_ns: Integers, instants_ns: Integers | int) -> Integers:
    """For each instant, the row of the newest sample at or before it, or the first row if there is none."""
    return np.maximum(np.searchsorted(stamps_ns, instants_ns, side="right") - 1, 0)


def measure(file: h5py.File, nominal_hz: Mapping[str, float], trip: str | None = None) -> Measurements:
    """Measures an open episode. `nominal_hz` is keyed by HDF5 group, and no group may be empty."""
    state, cameras = file["state"], dict(file.get("cameras", {}))
    arrivals = [group["arrival_ns"] for group in (state, file["command"], *cameras.values())]
    start_ns, end_ns = min(each[0] for each in arrivals), max(each[-1] for each in arrivals)

    def timing(group: h5py.Group) -> Timing:
        stamps, arrived = group["stamp_ns"][:], group["arrival_ns"]
        length_ns = stamps[-1] - stamps[0]
        gap_ns = max(np.diff(stamps).max(initial=0), arrived[0] - start_ns, end_ns - arrived[-1])
        return Timing(
            samples=len(stamps),
            rate_hz=(len(stamps) - 1) / (length_ns / NS_PER_S) if length_ns > 0 else 0,
            nominal_hz=nominal_hz.get(group.name[1:]),
            gap_s=gap_ns / NS_PER_S,
            backwards=(np.diff(stamps) < 0).sum(),
        )

    return Measurements(
        duration_s=(end_ns - start_ns) / NS_PER_S,
        state=timing(state),
        command=timing(file["command"]),
        cameras={name: _camera_timing(camera, state, timing(camera)) for name, camera in cameras.items()},
        travel=_travel(state["position"]),
        commanded_travel=_travel(file["command/position"]),
        unanswered=_unanswered(state, file["command"]),
        start=np.nan_to_num(state["position"][0]).tolist(),
        trip=trip,
    )


def _camera_timing(camera: h5py.Group, state: h5py.Group, timing: Timing) -> CameraTiming:
    stamps, state_stamps = camera["stamp_ns"][:], state["stamp_ns"][:]
    arrivals = camera["arrival_ns"][:]
    newest_states = state_stamps[latest_rows(state["arrival_ns"][:], arrivals)]
    length_s = abs(stamps[-1] - stamps[0]) / NS_PER_S
    samples = min(_MAX_BRIGHTNESS_SAMPLES, len(stamps), 2 + int(length_s / _BRIGHTNESS_EVERY_S))
    jpegs = camera["jpeg"]
    return CameraTiming(
        **timing.model_dump(),
        lost=np.maximum(np.diff(camera["number"][:]) - 1, 0).sum(),
        foreign_stamps=(camera["domain"][:] == _FOREIGN_CLOCK).sum() if "domain" in camera else 0,
        skew_s=np.percentile(np.abs(newest_states - stamps), 95) / NS_PER_S,
        frozen_s=_frozen_s(camera, _gather(state["position"], latest_rows(state_stamps, stamps))),
        brightness=min(
            brightness(jpegs[row].tobytes()) for row in np.linspace(0, len(stamps) - 1, samples, dtype=int)
        ),
    )


def _frozen_s(camera: h5py.Group, poses: Floats) -> float:
    """The longest time with identical frames while the arm moved. A still scene may rightly repeat."""
    checksums = (
        camera["jpeg_crc32"][:] if "jpeg_crc32" in camera else [hash(bytes(row)) for row in camera["jpeg"]]
    )
    changed, periods_s = np.diff(checksums) != 0, np.diff(camera["stamp_ns"][:]) / NS_PER_S
    moving = np.abs(np.diff(poses, axis=0)).max(axis=1, initial=0) > _MOVING_RAD_S * periods_s
    return float(np.bincount(np.cumsum(changed), periods_s * (moving & ~changed)).max(initial=0))


def _unanswered(state: h5py.Group, command: h5py.Group) -> tuple[tuple[float, float], ...]:
    """Commands in the last moments are left out, as a sound joint may not have answered them yet."""
    state_stamps, command_stamps = state["stamp_ns"][:], command["stamp_ns"][:]
    instants = state_stamps[:: max(1, len(state_stamps) // _MAX_TRAVEL_SAMPLES)]
    states = _gather(state["position"], latest_rows(state_stamps, instants))
    commands = _gather(command["position"], latest_rows(command_stamps, instants))
    is_due, found = instants <= state_stamps[-1] - to_ns(_ANSWER_WITHIN_S), []
    for measured, asked in zip(states.T, commands.T, strict=False):
        is_still = np.logical_and.accumulate(np.abs(measured - measured[-1])[::-1] <= _STILL)[::-1]
        since = np.nan_to_num(asked[is_still & is_due])
        # A rise counts only beyond the measured value, as a gripper is sent past the object that it holds.
        base = max(since[0], measured[-1]) if len(since) else 0
        found.append((since[0] - since.min(), max(0, since.max() - base)) if len(since) else (0, 0))
    return tuple(found)


def _gather(dataset: h5py.Dataset, rows: Integers) -> Floats:
    gathered = np.empty((len(rows), dataset.shape[1]))
    for start in range(0, len(dataset), _BLOCK_ROWS):
        wanted = rows // _BLOCK_ROWS == start // _BLOCK_ROWS
        gathered[wanted] = dataset[start : start + _BLOCK_ROWS][rows[wanted] - start]
    return gathered


def _travel(dataset: h5py.Dataset) -> tuple[float, ...]:
    blocks = (dataset[start : start + _BLOCK_ROWS] for start in range(0, len(dataset), _BLOCK_ROWS))
    extremes = np.concatenate([(block.min(axis=0), block.max(axis=0)) for block in blocks])
    return tuple(np.nan_to_num(np.ptp(extremes, axis=0)).tolist())
