"""Opens a rig's devices, for a node or for a loop in one process."""

from typing import TYPE_CHECKING

from robot_stack.core.clock import Clock, Pacing
from robot_stack.drivers.inputs.keyboard import Keyboard
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.operator_input import InputDevice
from robot_stack.robot.safety.bus_monitor import BusMonitor
from robot_stack.robot.safety.controller import ArmController

if TYPE_CHECKING:
    from robot_stack.drivers.mujoco.simulator import Simulator
    from robot_stack.runtime.operator.console_bridge import ConsoleBridge


def local_simulator(rig: RigSpec, clock: Clock) -> "Simulator | None":
    """A simulator in this process, if the rig's devices are emulated."""
    if not rig.emulation:
        return None
    from robot_stack.drivers.mujoco.simulator import Simulator

    return Simulator(rig, clock)


def open_controller(context: DeviceContext, pacing: Pacing, *, watching: bool) -> ArmController | BusMonitor:
    """The arm behind its guard. While `watching`, a leader on its bus drives it, and we only listen."""
    spec = context.rig.arm
    spec = spec.model_copy(update={"rate_hz": pacing.rate_hz(spec.rate_hz)})
    arm = spec.open(context, watching=watching)
    return BusMonitor(arm, spec) if watching else ArmController(arm, spec)


def open_inputs(
    context: DeviceContext, console: "ConsoleBridge | None", *, keyboard: bool, teleop: bool
) -> list[InputDevice]:
    """Every device through which the operator can press a key. With `teleop` they may also move the arm."""
    # The arm's node imports this module too, and should not load the sessions' statistics.
    from robot_stack.runtime.operator.console_bridge import OptionalKeyboard

    rig = context.rig
    inputs: list[InputDevice] = [console] if console else []
    if keyboard:
        terminal = Keyboard(step_m=rig.teleop.key_step_m if teleop and rig.is_jogged else 0.0)
        inputs.append(OptionalKeyboard(terminal, console) if console else terminal)
    if rig.pedal:
        from robot_stack.drivers.inputs.evdev_devices import Pedal

        inputs.append(context.keep(Pedal(rig.pedal)))
    return inputs + (rig.teleop.open_inputs(context) if teleop else [])
