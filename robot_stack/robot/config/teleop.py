"""What a rig file says of the operator's controls."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from robot_stack.core.config import Settings
from robot_stack.robot.config.arm import Interface
from robot_stack.robot.firmware import parse_firmware


def _known_firmware(text: str) -> str:
    if parse_firmware(text) is None:
        raise ValueError(f"{text!r:.40} is no firmware version; write it as `doctor` does, as in S-V1.8-2.")
    return text


Firmware = Annotated[str, AfterValidator(_known_firmware)]


class KeyboardSpec(Settings):
    driver: Literal["keyboard"]
    step_m: float = Field(default=0.005, ge=0.001, le=0.02)


class GamepadSpec(Settings):
    driver: Literal["gamepad"]
    path: Path
    speed_m_s: float = Field(default=0.12, ge=0.01, le=0.4)


class LeaderSpec(Settings):
    driver: Literal["leader"]
    interface: Interface = "can1"


class SharedLeaderSpec(Settings):
    driver: Literal["shared_leader"]
    firmware: Firmware
    """The follower's. It cannot be asked for while the leader is on the bus."""


TeleopSpec = Annotated[
    KeyboardSpec | GamepadSpec | LeaderSpec | SharedLeaderSpec, Field(discriminator="driver")
]


class PedalSpec(Settings):
    path: Path
    go: str = "KEY_B"
    redo: str = "KEY_A"
    stop: str = "KEY_C"
