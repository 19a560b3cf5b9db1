"""The quality check: compares an episode's measurements with the study's limits."""

import math
from collections.abc import Iterator

from robot_stack.datasets.info import CUT_OFF, OTHER_ROBOT, EpisodeInfo
from robot_stack.datasets.measurements import CameraTiming, Measurements, Timing
from robot_stack.design.spec import QualityLimits

_CLEAR_MOTION_RAD, _CLEAR_MOTION_M = 0.05, 0.01
"""A joint or a gripper that was commanded further than this is expected to follow."""
_DIED_MIDWAY = 2
"""After its last motion, a column may be commanded by this many times that distance."""


def flaws(info: EpisodeInfo, limits: QualityLimits) -> list[str]:
    """One phrase for each limit that the episode breaks. It is empty for a good or unmeasured episode."""
    phrases = [CUT_OFF] if info.set_aside == CUT_OFF else []
    if (found := info.measurements) is None:
        return phrases
    if found.trip:
        phrases.append(f"the arm stopped because {found.trip}")
    phrases += _timing_flaws("the arm's state", found.state, limits)
    if found.command.nominal_hz:  # A leader on a shared bus sends only while it moves.
        phrases += _timing_flaws("the commands", found.command, limits)
    streams = {"the arm's state": found.state, "the commands": found.command}
    for name, stream in (streams | {f"camera {name}": each for name, each in found.cameras.items()}).items():
        if stream.backwards:
            phrases.append(f"the stamps of {name} ran backwards at {stream.backwards} of its samples")
    for name, camera in found.cameras.items():
        phrases += _camera_flaws(f"camera {name}", camera, limits)
    if info.robot != OTHER_ROBOT:
        phrases += _joint_flaws(found, info, limits)
    return phrases


def doubt_flaws(doubt: str | None) -> list[str]:
    """The phrase for an episode that the study's log has put in doubt, if it has."""
    return [f"its angles are in doubt, as {doubt}"] if doubt else []


def restored_flaws(set_aside: str | None) -> list[str]:
    """The phrase for a restored episode, given why it was set aside. `flaws` has the one for a cut-off."""
    return (
        [f"it may be unfinished, as it was set aside ({set_aside})"]
        if set_aside not in (None, CUT_OFF)
        else []
    )


def figures(found: Measurements) -> str:
    """The measurements in one line."""
    streams = {"arm": found.state, **found.cameras}
    parts = [f"{name} {each.rate_hz:.4g} Hz" for name, each in streams.items()]
    parts.append(f"longest gap {_ms(max(each.gap_s for each in streams.values()))}")
    if found.cameras:
        parts.append(f"skew {_ms(max(each.skew_s for each in found.cameras.values()))}")
    return ", ".join([f"{found.duration_s:.1f} s", *parts])


def _timing_flaws(stream: str, found: Timing, limits: QualityLimits) -> Iterator[str]:
    if found.nominal_hz and found.rate_hz < limits.min_rate_share * found.nominal_hz:
        yield f"{stream} ran at {found.rate_hz:.4g} Hz in place of {found.nominal_hz:g}"
    usual_hz = found.nominal_hz or found.rate_hz
    if found.gap_s > limits.max_gap_s + (1.001 / usual_hz if usual_hz else 0):
        yield f"{stream} had a gap of {_ms(found.gap_s)}"


def _camera_flaws(camera: str, found: CameraTiming, limits: QualityLimits) -> Iterator[str]:
    yield from _timing_flaws(camera, found, limits)
    if found.lost > limits.max_lost_share * (total := found.samples + found.lost):
        yield f"{camera} lost {found.lost} of {total} frames"
    if found.foreign_stamps:
        yield f"{camera} stamped {found.foreign_stamps} of {found.samples} frames on a foreign clock"
    if found.skew_s > limits.max_skew_s:
        yield f"{camera} was {_ms(found.skew_s)} out of step with the arm"
    if found.frozen_s > limits.max_frozen_s:
        yield f"{camera} was frozen for {found.frozen_s:.1f} s while the arm moved"
    if found.brightness < limits.min_brightness:
        yield f"{camera} was dark, at {found.brightness:.0%} brightness"


def _joint_flaws(found: Measurements, info: EpisodeInfo, limits: QualityLimits) -> Iterator[str]:
    """A correction may be one small nudge, and its gripper may be closed on an object throughout."""
    grippers, clear_m = info.joints.grippers, math.inf if info.correction else _CLEAR_MOTION_M
    least = [clear_m if n in grippers else _CLEAR_MOTION_RAD for n in range(len(info.columns))]
    columns = zip(info.columns, found.travel, found.commanded_travel, least, strict=False)
    commanded = [(name, went / asked) for name, went, asked, clear in columns if asked > clear]
    dead = [name for name, share in commanded if share < limits.min_travel_share]
    yield from (f"{name} did not follow its commands" for name in dead)
    for column, (name, (fell, rose)) in enumerate(zip(info.columns, found.unanswered, strict=False)):
        ignored = rose if column in grippers else max(fell, rose)  # An object keeps a gripper from closing.
        if ignored > _DIED_MIDWAY * least[column] and limits.min_travel_share and name not in dead:
            yield f"{name} stopped following its commands partway"
    if not commanded and limits.min_travel_share and not (info.trial or info.correction):
        yield "the arm was hardly commanded to move"


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms"
