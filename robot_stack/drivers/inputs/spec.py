"""The rig file's keys for teleoperation by keyboard or gamepad."""

from pathlib import Path

from pydantic import Field

from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.teleop import TeleopSpec
from robot_stack.robot.operator_input import InputDevice


class KeyboardSpec(TeleopSpec):
    mode = "jog"
    step_m: float = Field(default=0.005, ge=0.001, le=0.02)

    @property
    def key_step_m(self) -> float:
        return self.step_m


class GamepadSpec(TeleopSpec):
    mode = "jog"
    extras = ("hardware",)
    path: Path
    speed_m_s: float = Field(default=0.12, ge=0.01, le=0.4)

    def open_inputs(self, context: DeviceContext) -> list[InputDevice]:
        from robot_stack.drivers.inputs.evdev_devices import Gamepad

        return [context.keep(Gamepad(self.path, self.speed_m_s))]
