"""Checks the cameras, all running at once, as they share the USB bus."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from robot_stack.core.clock import NS_PER_S, Clock, beats, to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import decode_jpeg
from robot_stack.core.types import Image
from robot_stack.datasets.study import Study
from robot_stack.design.spec import QualityLimits
from robot_stack.drivers.realsense.flicker import MAINS_HZ, flickers, steady_exposure_ms
from robot_stack.drivers.realsense.spec import RealSenseSpec
from robot_stack.robot.config.camera import DeviceCameraSpec
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.measured import HandEye, Latency, view_name
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import Frame
from robot_stack.robot.projection import folds_back
from robot_stack.robot.protocols import Camera
from robot_stack.vision.viewpoint_check import check_views, matching_view
from robot_stack.workflows.doctor.results import CheckResult, catch_failure, failed, ok, warning

_MEASURE_S = 2.0
_TIMEOUT_S = 6.0
_MIN_RATE_FRACTION = 0.9
_MAX_LOST_FRACTION = QualityLimits().max_lost_share
_DARK, _BRIGHT = 30, 225


def check_cameras(context: DeviceContext, study: Study | None) -> Iterator[CheckResult]:
    rig, specs = context.rig, context.rig.device_cameras
    with ExitStack() as stack:
        cameras: dict[str, Camera] = {}
        # pyrealsense2 holds another version of Fast DDS. A process that loads it before ROS's would crash.
        for name, spec in sorted(specs.items(), key=lambda each: "ros" not in each[1].extras):
            try:
                cameras[name] = spec.open(name, replace(context, stack=stack))
            except RobotStackError as error:
                yield failed(f"camera {name}", str(error))
            else:
                yield from _identity(name, cameras[name], spec)
        frames, errors = _record(cameras, context.clock)

    images = {name: decode_jpeg(each[-1].jpeg) for name, each in frames.items() if each}
    for name, spec in specs.items():
        if name in frames:
            yield _rate(name, frames[name], spec, errors.get(name))
            yield from _delivery(name, frames[name])
        if name in images:
            yield _exposure(name, images[name], spec)
        if isinstance(spec, RealSenseSpec) and not spec.auto_exposure:
            yield _flicker(name, spec)
        if spec.fixed or spec.is_on_wrist:
            yield from _calibration(name, rig, study)
    if study is not None:
        fixed = {name: image for name, image in images.items() if specs[name].has_view_check}
        yield from catch_failure("views", _views(study, fixed))


def _record(cameras: dict[str, Camera], clock: Clock) -> tuple[dict[str, list[Frame]], dict[str, str]]:
    """Each camera's frames, and the first error of each one that had any."""
    frames: dict[str, list[Frame]] = {name: [] for name in cameras}
    errors: dict[str, str] = {}
    deadline_ns = clock.now_ns() + to_ns(_TIMEOUT_S)
    for now_ns in beats(clock, 50):
        for name, camera in cameras.items():
            try:
                frames[name] += camera.capture(now_ns)
            except RobotStackError as error:
                errors.setdefault(name, str(error))
        if now_ns > deadline_ns or all(map(_are_enough, frames.values())):
            break
    return frames, errors


def _are_enough(frames: Sequence[Frame]) -> bool:
    return bool(frames) and frames[-1].stamp_ns - frames[0].stamp_ns >= to_ns(_MEASURE_S)


def _identity(name: str, camera: Camera, spec: DeviceCameraSpec) -> Iterator[CheckResult]:
    if device := getattr(camera, "device", None):
        yield ok(f"camera {name}", f"{device.model}, serial {device.serial}")
        if device.is_slow:
            fix = "plug it firmly into a USB 3 port, with a short USB 3 cable."
            yield warning(f"camera {name}: USB", f"It is on USB {device.usb}, which has fewer modes; {fix}")
        else:
            yield ok(f"camera {name}: USB", device.usb)
    elif spec.device.startswith("/dev/video"):
        fix = "use its name under /dev/v4l/by-id/."
        yield warning(f"camera {name}", f"{spec.device} can be another camera after a restart; {fix}")
    else:
        yield ok(f"camera {name}", spec.device)


def _rate(name: str, frames: Sequence[Frame], spec: DeviceCameraSpec, error: str | None) -> CheckResult:
    check = f"camera {name}: rate"
    if error:
        return failed(check, error)
    if not _are_enough(frames):
        return failed(
            check, f"It sent {len(frames)} frames in {_TIMEOUT_S:g} s; check its cable, and plug it in again."
        )
    rate_hz = (len(frames) - 1) * NS_PER_S / (frames[-1].stamp_ns - frames[0].stamp_ns)
    measured = f"{rate_hz:.1f} Hz at {spec.width}x{spec.height}"
    if rate_hz < _MIN_RATE_FRACTION * spec.rate_hz:
        return failed(check, f"{measured}, in place of {spec.rate_hz:g}; {spec.rate_fix}.")
    return ok(check, f"{measured}, stamped by {frames[-1].clock}")


def _delivery(name: str, frames: Sequence[Frame]) -> Iterator[CheckResult]:
    """Warns of what the quality check would find in each episode."""
    total = frames[-1].number - frames[0].number + 1 if frames else 0
    if (lost := total - len(frames)) > _MAX_LOST_FRACTION * total:
        fix = "close other programs, lower its size or rate, or take a ROS camera's compressed topic."
        yield warning(f"camera {name}: lost frames", f"{lost} of {total} were lost on the way; {fix}")
    if any(frame.clock == "foreign_clock" for frame in frames):
        fix = "run its driver without use_sim_time, or set `stamps: published` and calibrate its latency."
        yield warning(f"camera {name}: clock", f"Its stamps are not on this machine's clock; {fix}")


def _exposure(name: str, image: Image, spec: DeviceCameraSpec) -> CheckResult:
    check, mean = f"camera {name}: image", float(image.mean())
    if mean < _DARK:
        fix = f"uncover it, add light, or raise {spec.exposure_setting}."
        return warning(check, f"It is dark ({mean:.0f} of 255); {fix}")
    if mean > _BRIGHT:
        return warning(check, f"It is washed out ({mean:.0f} of 255); lower {spec.exposure_setting}.")
    return ok(check, f"a mean brightness of {mean:.0f} of 255")


def _flicker(name: str, spec: RealSenseSpec) -> CheckResult:
    """It judges the settings. At 30 frames a second, 60 Hz lamps leave bands that hardly move."""
    check, exposure = f"camera {name}: flicker", f"{spec.exposure_ms:g} ms"
    mains = (spec.mains_hz,) if spec.mains_hz else MAINS_HZ
    if steady := [each for each in mains if not flickers(spec.exposure_ms, each)]:
        return ok(check, f"{exposure} is steady if the lamps run on {' or '.join(map(str, steady))} Hz mains")
    fix = "give mains_hz: 50 or 60, and no exposure_ms"
    if spec.mains_hz:
        steady_ms = steady_exposure_ms(spec.mains_hz, spec.rate_hz)
        fix = f"set exposure_ms to {steady_ms:g}" if steady_ms * spec.rate_hz <= 1000 else "lower rate_hz"
    return warning(
        check,
        f"An exposure of {exposure} flickers under lamps on {' or '.join(map(str, mains))} Hz mains; {fix}. "
        "That changes the images' brightness, so do it between studies.",
    )


def _calibration(name: str, rig: RigSpec, study: Study | None) -> Iterator[CheckResult]:
    """A camera on a tripod needs a hand-eye calibration for each position, and only one latency."""
    measured = rig.measured_of(name)
    factor = study.design.camera_positions.get(name) if study else None
    planned = study.store.known_values()[factor] if study and factor else [None]
    for position in planned if study or not measured.positions else measured.positions:
        yield from _hand_eye(name, position, rig, study)
    check = f"camera {name}: latency"
    if measured.latency:
        yield ok(check, f"{measured.latency_s * 1000:.0f} ms")
    else:
        command = _command("latency", name, next(iter(planned), None))
        yield _unmeasured(check, Latency.path(rig.folder, name), command)


def _hand_eye(name: str, position: str | None, rig: RigSpec, study: Study | None) -> Iterator[CheckResult]:
    measured, command = rig.measured_of(name), _command("hand-eye", name, position)
    at, positions = ("", {}) if position is None else (f" at {position}", {name: position})
    check, hand_eye = f"camera {name}: hand-eye{at}", measured.hand_eye_at(position)
    if measured.intrinsics and folds_back(measured.intrinsics):
        problem = "Its camera_info has no ray for the pixels near the corners"
        yield warning(check, f"{problem}; run `robot-stack calibrate intrinsics` again.")
    if hand_eye and measured.intrinsics and measured.intrinsics != hand_eye.calibration.optics:
        yield warning(check, f"It was measured with other intrinsics; run {command} again.")
    elif hand_eye:
        yield ok(check, f"{hand_eye.residual_m * 1000:.1f} mm residual, from {hand_eye.at:%Y-%m-%d}")
    elif rig.calibration_of(name, position):
        yield ok(check, "known from the simulator")
    else:
        yield _unmeasured(check, HandEye.path(rig.folder, view_name(name, position)), command)
    if study and name in study.views.outdated(rig, positions):
        yield warning(f"camera {name}: place{at}", f"It has moved since; run {command} again.")


def _command(measure: str, name: str, position: str | None) -> str:
    option = "" if position is None else f" --position {shlex.quote(position)}"
    return f"`calibrate {measure} {name}{option}`"


def _unmeasured(check: str, path: Path, command: str) -> CheckResult:
    cause = f"{path.name} is for another camera, size or arm model" if path.exists() else "It is not measured"
    return warning(check, f"{cause}; run {command}. Recording works without it.")


def _views(study: Study, images: dict[str, Image]) -> Iterator[CheckResult]:
    on_tripods = study.design.camera_positions
    references = study.views.references(images.keys() - on_tripods)
    problems = check_views(references, images)
    for name, image in images.items():
        check = f"camera {name}: view"
        if name in on_tripods and (positions := study.views.by_position(name)):
            yield _position(check, positions, image)
        elif name in problems:
            yield failed(check, f"{problems[name]} Put it back, or accept the new view when `collect` asks.")
        elif name in references:
            yield ok(check, "matches its reference image")
        else:
            yield ok(check, "its first episode will be its reference")


def _position(check: str, references: dict[str, Image], image: Image) -> CheckResult:
    """A tripod may stand anywhere between sessions, so this never fails."""
    if position := matching_view(references, image):
        return ok(check, f"it stands at its position {position}")
    fix = "`collect` and `evaluate` guide you to the one that they need."
    return warning(check, f"It is at none of its known positions ({', '.join(references)}); {fix}")
