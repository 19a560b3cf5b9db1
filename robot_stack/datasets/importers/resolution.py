"""Resolves an episode's arm, robot, rate and colours: from the source, else the flags, else the defaults."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from robot_stack.core.errors import InputError, and_more
from robot_stack.datasets.importers import arms, piper
from robot_stack.datasets.importers.arms import ArmTrajectory
from robot_stack.datasets.importers.demo import ImportedDemo
from robot_stack.datasets.importers.options import Arms, ImportOptions
from robot_stack.datasets.importers.source_episode import ReadFailure, SourceEpisode, try_read
from robot_stack.datasets.info import OTHER_ROBOT, TWO_PIPERS
from robot_stack.robot.joints import JointLayout

_BARELY_OPEN_M = 0.01
_MOST_NAMED = 3
_AUDIT_ONLY = "can be audited, but not replayed, trained on or exported."


def resolve(
    recordings: Sequence[SourceEpisode], options: ImportOptions, notes: list[str]
) -> tuple[list[ImportedDemo], list[ReadFailure]]:
    side = _choose_side(recordings, options, notes)
    results = [try_read(each.location, partial(_resolve_one, each, side, options)) for each in recordings]
    resolved = [each for each in results if isinstance(each, ImportedDemo)]
    failures = [each for each in results if isinstance(each, ReadFailure)]
    # If most fail, the options are wrong. The few that pass, as with a gripper that stays shut, are luck.
    if failures and len(failures) >= len(resolved):
        raise InputError(str(failures[0]))
    for demo in resolved:
        notes += [*assumptions(demo.recording, options), *_warnings(demo, options)]
    return resolved, failures


def rate_of(recording: SourceEpisode, options: ImportOptions) -> float:
    return recording.rate_hz or options.rate_hz or recording.layout.usual_rate_hz


def assumptions(recording: SourceEpisode, options: ImportOptions) -> Iterator[str]:
    """Notes on the rate and colour order that were assumed, and on flags that the source overrode."""
    layout, rate_hz = recording.layout, rate_of(recording, options)
    yield from recording.notes
    if recording.rate_hz is None and options.rate_hz is None:
        yield f"Assumed {rate_hz:g} Hz, which is usual for {layout.title}; --rate gives another."
    elif options.rate_hz not in (None, rate_hz):
        yield f"The source says {rate_hz:g} Hz, so --rate is not used there."
    if recording.exported:
        if options.colour == "bgr":
            yield "A robot-stack export is RGB, so --colour is not used there."
    elif options.colour is None and options.video and recording.cameras and layout.may_be_bgr:
        yield "Assumed that the cameras gave RGB; if --preview shows otherwise, give --colour bgr."


def repairs(recordings: Iterable[SourceEpisode]) -> list[str]:
    """One note for each kind of repair, which names the episodes that needed it."""
    episodes: dict[str, list[str]] = {}
    for recording in recordings:
        for repair in recording.repairs:
            episodes.setdefault(repair, []).append(recording.location.name)
    return [
        f"In {', '.join(names[:_MOST_NAMED])}{and_more(len(names) - _MOST_NAMED)}, {repair}."
        for repair, names in episodes.items()
    ]


def _choose_side(
    recordings: Sequence[SourceEpisode], options: ImportOptions, notes: list[str]
) -> Arms | None:
    if not any(map(arms.split_arms, recordings)):
        if options.arm:
            notes.append("The source has one arm, so --arm is not used.")
        return None
    if options.arm:
        return options.arm
    moving = arms.moving_sides(recordings)
    if len(moving) != 1 or any(each.exported for each in recordings):
        notes.append("Kept both arms, for audits and exports; --arm left or --arm right keeps one.")
        return "both"
    (side,) = moving
    notes.append(f"Assumed the {side} arm, as only that one moves; --arm gives the other, or both.")
    return side


def _resolve_one(recording: SourceEpisode, side: Arms | None, options: ImportOptions) -> ImportedDemo:
    both = arms.split_arms(recording)
    whole = ArmTrajectory(recording.states, recording.actions)
    arm = both[side] if both and side is not None and side != "both" else whole
    robot, model = "piper" if options.model else OTHER_ROBOT, options.model
    if (exported := recording.exported) and exported.robot:
        robot, model = exported.robot, exported.arm_model or model
    if robot != OTHER_ROBOT:
        if not recording.may_be_joint_targets:
            mode = recording.control_mode.replace("_", " ")
            raise InputError(f"its actions are not joint targets ({mode}); leave out --robot piper.")
        scale = 1 if recording.exported else options.gripper_scale or 1
        limits = options.limits_of(model)
        if both and side == "both":
            robot, arm = TWO_PIPERS, piper.checked_as_two_pipers(both["left"], both["right"], scale, limits)
        else:
            robot, arm = "piper" if both else robot, piper.checked_as_piper(arm, scale, limits)
    return ImportedDemo(
        recording=recording,
        arm=arm,
        side=side if both else None,
        robot=robot,
        model=None if robot == OTHER_ROBOT else model,
        rate_hz=rate_of(recording, options),
        colour="rgb" if recording.exported else options.colour or "rgb",
        cameras=recording.cameras if options.video else {},
    )


def _warnings(demo: ImportedDemo, options: ImportOptions) -> Iterator[str]:
    recording = demo.recording
    if demo.side in arms.SIDES and not demo.arm.moves and arms.moving_sides([recording]):
        yield f"In some episodes the {demo.side} arm is still, and the other one moves; check --arm."
    if demo.robot == OTHER_ROBOT:
        yield f"Data that is not known to be a PIPER's {_AUDIT_ONLY}"
        if recording.may_be_joint_targets:
            yield "If it is from a PIPER, say so with --robot piper."
    else:
        yield from piper.limit_cautions(demo.arm.actions.values, options.limits_of(demo.model))
        if not demo.cameras:
            yield f"Episodes without images {_AUDIT_ONLY}"
    if demo.model and options.model not in (None, demo.model):
        yield f"The export says that its arm is a {demo.model}, so {options.model} is not used there."
    widths_m = demo.arm.states.values[:, JointLayout(demo.arm.states.columns).grippers]
    if options.model and widths_m.max(initial=0) < _BARELY_OPEN_M:
        yield "In some episodes the gripper never opens by a centimetre; check --gripper-scale."
    if recording.exported and options.gripper_scale:
        yield "A robot-stack export is in metres, so --gripper-scale is not used there."
    if recording.exported and recording.exported.second_view and not recording.exported.derivation:
        yield "Each second view becomes an episode of its own, and counts as a demo."
