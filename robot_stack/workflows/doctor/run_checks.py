"""Runs the checks that apply to a rig. With no rig, it lists the devices that are connected."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from robot_stack.core import extras
from robot_stack.core.clock import HostClock, unix_offset_ns
from robot_stack.datasets.study import Study
from robot_stack.drivers.mujoco import gl
from robot_stack.drivers.piper.port import list_interfaces
from robot_stack.drivers.piper.spec import PiperArmSpec
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.rig import RigSpec
from robot_stack.runtime.launch.devices import local_simulator
from robot_stack.workflows.doctor.cameras import check_cameras
from robot_stack.workflows.doctor.host import check_disk, check_inputs, check_policy, check_priority
from robot_stack.workflows.doctor.results import CheckResult, catch_failure, ok, warning


def run_checks(rig: RigSpec | None, study: Study | None, policies: Sequence[str]) -> Iterator[CheckResult]:
    if rig is None:
        yield from catch_failure("CAN", _interfaces())
        yield from catch_failure("drivers", _devices())
    else:
        yield from catch_failure("software", _rig(rig, study))
    yield from catch_failure("disk", check_disk(study.root if study else Path.cwd()))
    for url in policies:
        yield from catch_failure("policy server", check_policy(url))


def _rig(rig: RigSpec, study: Study | None) -> Iterator[CheckResult]:
    extras.require("ros", *rig.extras)
    rendering = f", and the simulator renders with {gl.find_backend()}" if rig.needs_simulator else ""
    yield ok("software", f"everything is installed{rendering}")
    clock = HostClock(unix_offset_ns())
    with ExitStack() as stack:
        context = DeviceContext(rig, clock, stack, local_simulator(rig, clock))
        if isinstance(rig.arm, PiperArmSpec):
            from robot_stack.workflows.doctor.arm import check_arm

            yield from check_arm(rig.arm, context)
            yield from check_priority()
        yield from catch_failure("controls", check_inputs(context))
        yield from check_cameras(context, study)


def _interfaces() -> Iterator[CheckResult]:
    interfaces = list_interfaces()
    for each in interfaces:
        state = f"up at {each.bitrate} bit/s" if each.up else "down"
        yield ok(
            "CAN", f"{each.name} is {state}" + (f", on USB port {each.usb_port}" if each.usb_port else "")
        )
    if not interfaces:
        yield warning(
            "CAN", "There is no interface; plug the adapter in, and check that the kernel has gs_usb."
        )


def _devices() -> Iterator[CheckResult]:
    extras.require("hardware")
    from robot_stack.drivers.inputs.evdev_devices import list_inputs
    from robot_stack.drivers.realsense.devices import list_devices, usb_context

    cameras = list_devices(usb_context())
    yield from (ok("RealSense", f"{each.model}, serial {each.serial}, on USB {each.usb}") for each in cameras)
    if not cameras:
        yield warning("RealSense", "There is none; plug it in, and install librealsense's udev rules.")
    yield from (ok("V4L2", str(path)) for path in sorted(Path("/dev/v4l/by-id").glob("*index0")))
    yield from (ok("input", str(path)) for path in list_inputs())
