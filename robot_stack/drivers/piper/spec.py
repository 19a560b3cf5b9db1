"""The rig file's keys for a PIPER, and for a second PIPER that leads it."""

from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from robot_stack.drivers.piper.port import Port
from robot_stack.robot.config.arm import Angles, ArmSpec
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.teleop import TeleopSpec
from robot_stack.robot.firmware import Firmware
from robot_stack.robot.models import MODELS

if TYPE_CHECKING:
    from robot_stack.drivers.piper.arm import PiperArm
    from robot_stack.drivers.piper.leader import Leader


def _interface_name(name: str) -> str:
    if not (name.isascii() and name.replace("_", "").replace("-", "").isalnum() and name[0].isalpha()):
        raise ValueError(f"{name!r} cannot name a CAN interface; give one that `scripts/can-up` lists.")
    return name


InterfaceName = Annotated[str, Field(min_length=1, max_length=15), AfterValidator(_interface_name)]


class PiperArmSpec(ArmSpec):
    robot = "piper"
    extras = ("hardware",)
    interface: InterfaceName = "can0"
    high_follow: bool = False
    grip_nm: float = Field(default=1.0, ge=0.1, le=2.0)
    check_model: bool = True
    """Whether to refuse an arm whose reported pose does not fit `model`."""

    def open(self, context: DeviceContext, *, watching: bool) -> "PiperArm":
        from robot_stack.drivers.piper.arm import PiperArm

        rig, spec, port, firmware = context.rig, self, Port(self.interface), None
        if isinstance(rig.teleop, SharedLeaderSpec):
            firmware = rig.teleop.firmware
            spec = self.model_copy(update={"high_follow": True})  # The leader set it; only a reset undoes it.
        if rig.emulation:
            from robot_stack.drivers.emulated.piper import EmulatedPiper

            model = MODELS[rig.emulation.model or self.model]
            emulator = EmulatedPiper(
                port.name, rig.emulation, context.sim, context.clock, model=model, with_leader=watching
            )
            port = context.keep(emulator).port
        return context.keep(PiperArm(port, spec, context.clock, firmware, watching=watching))

    def check_free(self) -> None:
        port = Port(self.interface)
        port.check()
        port.claim().close()


class LeaderSpec(TeleopSpec):
    mode = "leader"
    extras = ("hardware",)
    interface: InterfaceName = "can1"
    offset_rad: Angles = (0.0,) * 6
    """Added to the leader's angles: the follower's angles minus the leader's, when both are in one pose."""

    def open_leader(self, context: DeviceContext) -> "Leader":
        from robot_stack.drivers.piper.leader import Leader

        port = Port(self.interface)
        if context.rig.emulation:
            from robot_stack.drivers.emulated.leader import EmulatedLeader

            emulator = EmulatedLeader(port.name, context.rig.emulation, context.sim, context.clock)
            port = emulator.port  # The leader's bus keeps the emulator alive.
        return context.keep(Leader(port, context.clock, self.offset_rad))


class SharedLeaderSpec(TeleopSpec):
    mode = "shared_bus"
    firmware: Firmware
    """The follower's firmware version, which cannot be queried while the leader is on the bus."""
