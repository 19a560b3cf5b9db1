"""Checks the arm and its leader. Only queries are sent."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from robot_stack.core.clock import Clock, beats, to_ns
from robot_stack.core.types import Joints
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.arm import PiperArm
from robot_stack.drivers.piper.handshake import PAIRING_HELP, BusInUseError
from robot_stack.drivers.piper.port import Port
from robot_stack.drivers.piper.spec import LeaderSpec, PiperArmSpec
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.firmware import zero_offset
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, JOINT_NAMES
from robot_stack.robot.safety.bus_monitor import UNGUARDED
from robot_stack.robot.safety.controller import LEADER_SEEN, fault_cause, unfit_to_enable
from robot_stack.robot.safety.workspace import Workspace
from robot_stack.workflows.doctor.results import CheckResult, catch_failure, failed, ok, warning

_LISTEN_S = 1.0
_RATE_HZ = 100
_MIN_STATES_HZ = 150


def check_arm(spec: PiperArmSpec, context: DeviceContext) -> Iterator[CheckResult]:
    rig = context.rig
    yield from _behind_link("arm", rig, spec.interface, _arm(spec, context))
    if rig.teleop.mode == "shared_bus":
        yield warning("leader", f"{UNGUARDED} An adapter of its own would fix that.")
    elif isinstance(rig.teleop, LeaderSpec):
        yield from _behind_link("leader", rig, rig.teleop.interface, _leader(rig.teleop, context))


def _behind_link(
    name: str, rig: RigSpec, interface: str, checks: Iterator[CheckResult]
) -> Iterator[CheckResult]:
    """Checks a device's CAN link and, if that works, runs the device's own checks."""

    def run() -> Iterator[CheckResult]:
        state = "emulated" if rig.emulation else Port(interface).check()
        yield ok(f"{name}: CAN link", f"{interface} is {state}")
        yield from catch_failure(name, checks)

    return catch_failure(f"{name}: CAN link", run())


def _listening(clock: Clock) -> Iterator[int]:
    deadline_ns = clock.now_ns() + to_ns(_LISTEN_S)
    for now_ns in beats(clock, _RATE_HZ):
        yield now_ns
        if now_ns >= deadline_ns:
            return


def _arm(spec: PiperArmSpec, context: DeviceContext) -> Iterator[CheckResult]:
    rig, clock = context.rig, context.clock
    shared = rig.teleop.mode == "shared_bus"
    with ExitStack() as stack:
        try:
            arm = spec.open(replace(context, stack=stack), watching=False)
        except BusInUseError:
            if not shared:
                raise
            arm = spec.open(replace(context, stack=stack), watching=True)
        before = arm.link.counts.total()
        reports = [arm.read() for _ in _listening(clock)]
    feedback, states = reports[-1], [state for report in reports for state in report.states]
    counts = arm.link.counts
    traffic = f"{(counts.total() - before) / _LISTEN_S:.0f} frames/s with the ids {ids.describe(counts)}"
    if len(states) < _MIN_STATES_HZ * _LISTEN_S:
        yield failed(
            "arm: feedback", f"{traffic}, but {len(states)} poses/s in place of 200; check the CAN cable."
        )
        return
    yield ok("arm: feedback", traffic)
    yield from _bus(arm)
    yield _model(arm, spec)
    if feedback.overheard_ns is not None and not shared:
        yield failed("arm: bus", f"{LEADER_SEEN.capitalize()}.")
    if cause := fault_cause(feedback, rig.arm, states[-1].stamp_ns):
        yield failed("arm: health", f"{cause}; fix that, or support the arm and switch it off and on.")
    else:
        yield ok("arm: health", "no fault")
    if refusal := None if shared else unfit_to_enable(feedback, arm.limits):
        yield failed("arm: mode", refusal)
    else:
        yield ok("arm: mode", f"{feedback.mode} mode, motors {'on' if feedback.powered else 'off'}")
    if breach := Workspace.of(rig.arm).breach(states[-1].position):
        yield warning("arm: pose", f"It is {breach}; check table_height_m and the workspace in the rig file.")
    else:
        yield ok("arm: pose", _angles(states[-1].position))
    yield from _settings(arm, rig)


def _angles(pose: Joints) -> str:
    return f"at [{', '.join(f'{angle:.3f}' for angle in pose[:6].round(3) + 0)}] rad"


def _bus(arm: PiperArm) -> Iterator[CheckResult]:
    if errors := arm.link.error_frames:
        yield warning("arm: bus errors", f"{errors}; check the CAN cable and its connectors.")
    if not arm.link.other_sender.has_counter:
        yield warning(
            "arm: other programs",
            f"{arm.link.name} has no tx_packets counter under /sys/class/net, so another program that sends "
            "on it would go unnoticed; make sure that none runs, such as piper_ros.",
        )


def _model(arm: PiperArm, spec: PiperArmSpec) -> CheckResult:
    check, label = arm.model_check, spec.kinematics.label
    if check.error_m is None:
        return warning("arm: model", f"It is taken to be a {label}; remove check_model to have that checked.")
    if check.mismatch:
        return failed("arm: model", f"{check.mismatch}.")
    if not check.is_settled:
        labels = " or a ".join(each.label for each in check.candidates)
        return warning(
            "arm: model", f"In this pose it could be a {labels}; run doctor with it at rest elsewhere."
        )
    return ok("arm: model", f"a {label}, whose reported pose is {check.error_m * 1000:.1f} mm from ours")


def _settings(arm: PiperArm, rig: RigSpec) -> Iterator[CheckResult]:
    if arm.stroke_m is None:
        yield warning(
            "arm: settings", "They cannot be queried while the leader sends; unplug it to check them."
        )
        return
    old = ", whose joint zeros are converted" if zero_offset(arm.firmware).any() else ""
    yield ok("arm: firmware", arm.firmware + old)
    remark = "" if arm.stroke_m == GRIPPER_OPEN_M else "; the simulator's is 70 mm"
    yield ok("arm: gripper", f"a stroke of {arm.stroke_m * 1000:.0f} mm{remark}")
    limits = arm.limits
    for key in ("home_rad", "park_rad"):
        pose = np.array([*getattr(rig.arm, key), 0])
        for index in np.flatnonzero(np.abs(pose - limits.clamp(pose)) > math.radians(3)):
            yield failed(
                "arm: limits", f"The arm's own limit of {JOINT_NAMES[index]} rules out {key}; change that."
            )
    ranges = ", ".join(
        f"{low:.0f}..{high:.0f}" for low, high in np.degrees([limits.lower, limits.upper]).T[:6] + 0
    )
    yield ok(
        "arm: limits",
        f"{ranges} degrees, {limits.speed_rad_s:g} rad/s, {limits.acceleration_rad_s2:g} rad/s2",
    )


def _leader(spec: LeaderSpec, context: DeviceContext) -> Iterator[CheckResult]:
    with ExitStack() as stack:
        leader = spec.open_leader(replace(context, stack=stack))
        poses = [leader.target() for _ in _listening(context.clock)]
    if poses[-1] is not None:
        yield ok("leader", f"{_angles(poses[-1])}, sending the ids {ids.describe(leader.link.counts)}")
    elif leader.link.counts.keys() & ids.SHIFTED:
        yield failed("leader", f"It uses shifted CAN ids; set its offsets to 0, as {PAIRING_HELP} shows.")
    else:
        yield warning("leader", "It is silent, as a leader is when still or off; move it while doctor runs.")
