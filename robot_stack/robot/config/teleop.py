"""What a rig file says of the operator's input devices."""

from pathlib import Path
from typing import ClassVar, Literal

from robot_stack.core.config import Settings
from robot_stack.robot.config.device import DeviceContext, DeviceSpec
from robot_stack.robot.operator_input import InputDevice
from robot_stack.robot.protocols import LeaderArm


class TeleopSpec(DeviceSpec):
    """The device with which the operator moves the arm in a demo."""

    mode: ClassVar[Literal["jog", "leader", "shared_bus"]]
    """`jog` sends small motions of the tool, and `leader` sends joint angles. Both pass the guard.
    With `shared_bus` a leader drives the arm directly, and we only listen.
    """

    @property
    def key_step_m(self) -> float:
        """How far a key moves the tool. 0 if keys do not move it."""
        return 0.0

    def open_inputs(self, context: DeviceContext) -> list[InputDevice]:
        """The devices that a session reads in the mode `jog`, besides the terminal and the console."""
        return []

    def open_leader(self, context: DeviceContext) -> LeaderArm | None:
        """The leader arm, in the mode `leader`."""
        return None


class PedalSpec(Settings):
    path: Path
    go: str = "KEY_B"
    redo: str = "KEY_A"
    stop: str = "KEY_C"
    take_over: str | None = None
    """It also hands back. It may take the switch of `redo`."""
