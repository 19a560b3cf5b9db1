"""Settles what a recording leaves open: by the source's word, then the user's, then the layout's habit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.importers import arms, piper
from robot_stack.datasets.importers.arms import ArmSide
from robot_stack.datasets.importers.images import Colour, SourceCamera
from robot_stack.datasets.importers.options import Options, Side
from robot_stack.datasets.importers.source_episode import Refusal, SourceEpisode, attempt
from robot_stack.datasets.info import OTHER_ROBOT
from robot_stack.robot.joints import PIPER_JOINTS

_OVERVIEWS = ("high", "agentview", "top", "front")
_ON_THE_ARM = ("wrist", "hand")
_BARELY_OPEN_M = 0.01
_AUDIT_ONLY = "can be audited, but not replayed, trained on or exported."


@dataclass(frozen=True)
class Reading:
    """A recording, as it is going to be understood."""

    recording: SourceEpisode
    arm: ArmSide
    side: Side | None
    robot: str
    rate_hz: float
    colour: Colour
    cameras: Mapping[str, SourceCamera]


def settle(
    recordings: Sequence[SourceEpisode], options: Options, notes: list[str]
) -> tuple[list[Reading], list[Refusal]]:
    side = _side(recordings, options, notes)
    results = [attempt(each.place, partial(_reading, each, side, options)) for each in recordings]
    readings = [each for each in results if isinstance(each, Reading)]
    refusals = [each for each in results if isinstance(each, Refusal)]
    # If most fail, the options are wrong. The few that pass, as with a gripper that stays shut, are luck.
    if refusals and len(refusals) >= len(readings):
        raise InputError(str(refusals[0]))
    for reading in readings:
        notes += [*assumptions(reading.recording, options), *_cautions(reading, options)]
    return readings, refusals


def rate_of(recording: SourceEpisode, options: Options) -> float:
    return recording.rate_hz or options.rate_hz or recording.layout.usual_rate_hz


def colour_of(recording: SourceEpisode, options: Options) -> Colour:
    return "rgb" if recording.exported else options.colour or "rgb"


def assumptions(recording: SourceEpisode, options: Options) -> Iterator[str]:
    """What was taken for granted about the rate and the colours, and which options gave way."""
    layout, rate_hz = recording.layout, rate_of(recording, options)
    yield from recording.notes
    if recording.rate_hz is None and options.rate_hz is None:
        yield f"Assumed {rate_hz:g} Hz, which is usual for {layout.title}; --rate gives another."
    elif options.rate_hz not in (None, rate_hz):
        yield f"The source says {rate_hz:g} Hz, so --rate is not used there."
    if recording.exported:
        if options.colour == "bgr":
            yield "An export of robot-stack's is RGB, so --colour is not used there."
    elif options.colour is None and options.video and recording.cameras and layout.may_be_bgr:
        yield "Assumed that the cameras gave RGB; if --preview shows otherwise, give --colour bgr."


def shown_camera(reading: Reading, tagged: str | None, options: Options, notes: list[str]) -> str:
    """The one that a policy sees. `tagged` is the value of the study's camera factor."""
    cameras = reading.cameras
    if not cameras:
        return ""
    if tagged is not None and tagged in cameras:
        if options.camera not in (None, tagged):
            notes.append("Where the camera factor's tag names a camera, --camera is not used.")
        return tagged
    if options.camera is not None:
        if options.camera not in cameras:
            raise InputError(
                f"--camera, in {reading.recording.place}: {unknown('camera', options.camera, cameras)}"
            )
        return options.camera
    name = min(cameras, key=lambda name: (_has(name, _ON_THE_ARM), not _has(name, _OVERVIEWS)))
    if len(cameras) > 1:
        notes.append(f"Assumed that a policy sees {name}, of {', '.join(cameras)}; --camera gives another.")
    return name


def _has(name: str, words: Sequence[str]) -> bool:
    return any(word in name for word in words)


def _side(recordings: Sequence[SourceEpisode], options: Options, notes: list[str]) -> Side | None:
    if not any(map(arms.both, recordings)):
        if options.arm:
            notes.append("The source has one arm, so --arm is not used.")
        return None
    if options.arm:
        return options.arm
    moving = arms.moving(recordings)
    if len(moving) != 1:
        raise InputError(
            f"The source has two arms, and {'both move' if moving else 'neither moves'}; choose with "
            "--arm left or --arm right. --preview FILE.png draws them."
        )
    (side,) = moving
    notes.append(f"Assumed the {side} arm, as only that one moves; --arm gives the other.")
    return side


def _reading(recording: SourceEpisode, side: Side | None, options: Options) -> Reading:
    both = arms.both(recording)
    arm = both[side] if side and both else ArmSide(recording.states, recording.actions)
    vouched = recording.exported.origin.robot if recording.exported else None
    robot = vouched or options.robot or OTHER_ROBOT
    if robot != OTHER_ROBOT:
        if not recording.may_be_joint_targets:
            mode = recording.control_mode.replace("_", " ")
            raise InputError(f"its actions are not joint targets ({mode}); leave out --robot piper.")
        arm = piper.in_our_units(arm, 1 if recording.exported else options.gripper_scale or 1)
    return Reading(
        recording=recording,
        arm=arm,
        side=side if both else None,
        robot=robot,
        rate_hz=rate_of(recording, options),
        colour=colour_of(recording, options),
        cameras=recording.cameras if options.video else {},
    )


def _cautions(reading: Reading, options: Options) -> Iterator[str]:
    recording = reading.recording
    origin = recording.exported.origin if recording.exported else None
    if reading.side and not reading.arm.moves and arms.moving([recording]):
        yield f"In some episodes the {reading.side} arm is still, and the other one moves; check --arm."
    if reading.robot == OTHER_ROBOT:
        yield f"Data that is not known to be a PIPER's {_AUDIT_ONLY}"
        if recording.may_be_joint_targets:
            yield "If it is from a PIPER, say so with --robot piper."
    elif not reading.cameras:
        yield f"Episodes without images {_AUDIT_ONLY}"
    if options.robot and reading.arm.states.values[:, PIPER_JOINTS.grippers].max() < _BARELY_OPEN_M:
        yield "In some episodes the gripper never opens by a centimetre; check --gripper-scale."
    if recording.exported and options.gripper_scale:
        yield "An export of robot-stack's is in metres, so --gripper-scale is not used there."
    if origin and origin.second_view and not origin.derivation:
        yield "Each second view becomes an episode of its own, and counts as a demo."
