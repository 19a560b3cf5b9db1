"""Opens the drivers that a rig names. Each back end is imported only if the rig uses it.

A driver is given an emulator if, and only if, the rig has an `emulation`. So a simulation reaches no device.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from robot_stack.core.clock import Clock
from robot_stack.drivers.inputs.keyboard import Keyboard
from robot_stack.drivers.piper.port import Port
from robot_stack.robot.config.camera import RealSenseSpec
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.operator_input import InputDevice
from robot_stack.robot.protocols import Camera, World
from robot_stack.robot.sim_state import SimHandle
from robot_stack.runtime.operator.console_bridge import ConsoleBridge, SpareKeyboard

if TYPE_CHECKING:
    from robot_stack.drivers.mujoco.simulator import Simulator
    from robot_stack.drivers.piper.arm import PiperArm
    from robot_stack.drivers.piper.leader import Leader


def local_world(rig: RigSpec, clock: Clock) -> "Simulator | None":
    """For an emulation that runs in one process. None on any other rig."""
    if rig.emulation is None:
        return None
    from robot_stack.drivers.mujoco.simulator import Simulator

    return Simulator(rig, clock)


@contextmanager
def open_camera(
    rig: RigSpec, name: str, clock: Clock, *, ticking: World | None = None, world: SimHandle | None = None
) -> Iterator[Camera]:
    """`ticking` is the simulator in lock-step, and `world` that of an emulation."""
    spec = rig.cameras[name]
    with ExitStack() as stack:
        camera: Camera
        if spec.driver == "twin":
            from robot_stack.drivers.mujoco.camera import SimCamera

            assert ticking is not None
            camera = SimCamera(spec.calibration, ticking, depth=spec.depth)
        elif spec.driver == "realsense":
            camera = _open_realsense(rig, name, spec, clock, world, stack)
        else:
            from robot_stack.drivers.v4l2.camera import LiveCamera, VideoCamera, open_v4l2

            camera = (
                VideoCamera(spec.path)
                if spec.driver == "video"
                else LiveCamera(open_v4l2(spec), spec.device, clock)
            )
        yield stack.enter_context(closing(camera))


def _open_realsense(
    rig: RigSpec, name: str, spec: RealSenseSpec, clock: Clock, world: SimHandle | None, stack: ExitStack
) -> Camera:
    from robot_stack.drivers.realsense.camera import RealSenseCamera
    from robot_stack.drivers.realsense.devices import usb_context

    if rig.emulation is None:
        return RealSenseCamera(spec, usb_context, clock)
    from robot_stack.drivers.emulated.realsense import EmulatedRealSense

    assert world is not None
    emulator = stack.enter_context(closing(EmulatedRealSense(name, spec, rig.emulation, world, clock)))
    return RealSenseCamera(spec, emulator.connect, clock)


@contextmanager
def open_arm(rig: RigSpec, clock: Clock, world: SimHandle | None, *, watching: bool) -> Iterator["PiperArm"]:
    """`watching` leaves the bus to the leader that shares it."""
    from robot_stack.drivers.piper.arm import PiperArm

    spec, port, firmware = rig.piper, Port(rig.piper.interface), None
    if rig.teleop.driver == "shared_leader":
        firmware = rig.teleop.firmware
        spec = spec.model_copy(update={"high_follow": True})  # The leader set it, and only a reset undoes it.
    with ExitStack() as stack:
        if rig.emulation:
            from robot_stack.drivers.emulated.piper import EmulatedPiper

            assert world is not None
            emulator = EmulatedPiper(spec.interface, rig.emulation, world, clock, with_leader=watching)
            port = stack.enter_context(closing(emulator)).port
        yield stack.enter_context(closing(PiperArm(port, spec, clock, firmware, watching=watching)))


@contextmanager
def open_leader(rig: RigSpec, clock: Clock, world: SimHandle | None) -> Iterator["Leader"]:
    from robot_stack.drivers.piper.leader import Leader

    assert rig.teleop.driver == "leader"
    port = Port(rig.teleop.interface)
    if rig.emulation:
        from robot_stack.drivers.emulated.leader import EmulatedLeader

        assert world is not None
        emulator = EmulatedLeader(port.name, world, clock)
        port = emulator.port
    with closing(Leader(port, clock)) as leader:
        yield leader


def open_keyboard(desk: ConsoleBridge | None, step_m: float = 0.0) -> InputDevice:
    keyboard = Keyboard(step_m=step_m)
    return SpareKeyboard(keyboard, desk) if desk else keyboard


@contextmanager
def open_controls(
    rig: RigSpec, desk: ConsoleBridge | None = None, *, keyboard: bool, teleop: bool
) -> Iterator[list[InputDevice]]:
    """What the operator has in their hands and under their feet."""
    with ExitStack() as stack:
        step_m = rig.teleop.step_m if teleop and rig.teleop.driver == "keyboard" else 0.0
        controls: list[InputDevice] = [open_keyboard(desk, step_m)] if keyboard else []
        controls += [desk] if desk else []
        if rig.pedal:
            from robot_stack.drivers.inputs.evdev_devices import Pedal

            controls.append(stack.enter_context(closing(Pedal(rig.pedal))))
        if teleop and rig.teleop.driver == "gamepad":
            from robot_stack.drivers.inputs.evdev_devices import Gamepad

            controls.append(stack.enter_context(closing(Gamepad(rig.teleop))))
        yield controls
