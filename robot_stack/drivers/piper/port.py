"""The host's CAN interfaces: listing them, checking their settings and locking them."""

import errno
import json
import socket
import subprocess
from dataclasses import dataclass
from typing import Any

from robot_stack.core.errors import RobotStackError
from robot_stack.drivers.piper.other_sender import PacketCounter, SysfsPacketCounter

BITRATE = 1_000_000
_EMULATED = "robot_stack_emulated"
"""The python-can back end that pyproject.toml registers for the emulators."""

_IP_TIMEOUT_S = 5


@dataclass(frozen=True)
class InterfaceStatus:
    name: str
    up: bool
    bitrate: int | None
    state: str
    usb_port: str | None


def list_interfaces() -> list[InterfaceStatus]:
    command = ["ip", "-details", "-json", "link", "show"]
    try:
        links = json.loads(
            subprocess.run(command, capture_output=True, timeout=_IP_TIMEOUT_S, check=True).stdout
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        raise RobotStackError("`ip link show` does not work here; install iproute2.") from None
    return [_interface(link) for link in links if link.get("link_type") == "can"]


def _interface(link: dict[str, Any]) -> InterfaceStatus:
    details = link.get("linkinfo", {}).get("info_data", {})
    bitrate = details.get("bittiming", {}).get("bitrate")
    return InterfaceStatus(
        link["ifname"], "UP" in link["flags"], bitrate, details.get("state", ""), link.get("parentdev")
    )


@dataclass(frozen=True)
class Port:
    name: str
    emulator: str | None = None
    """The python-can channel of the emulator that replaces this interface, if any."""
    emulated_counter: PacketCounter | None = None

    @property
    def back_end(self) -> str:
        return _EMULATED if self.emulator else "socketcan"

    @property
    def channel(self) -> str:
        return self.emulator or self.name

    def open_tx_counter(self) -> PacketCounter:
        return self.emulated_counter or SysfsPacketCounter(self.name)

    def check(self) -> str:
        """Describes the interface if it is ready for a PIPER.

        Otherwise raises an error that gives the fix.
        """
        if self.emulator:
            return "emulated"
        interfaces = {each.name: each for each in list_interfaces()}
        link = interfaces.get(self.name)
        if not interfaces:
            raise RobotStackError(
                "This machine has no CAN interface; plug the adapter in, check that the kernel has the "
                "gs_usb module, and run `sudo scripts/can-up`."
            )
        if link is None:
            raise RobotStackError(
                f"There is no CAN interface {self.name}, only {', '.join(interfaces)}; "
                f"name its adapter with `sudo scripts/can-up {self.name}=USB_PORT`."
            )
        fix = f"run `sudo scripts/can-up {self.name}={link.usb_port or 'USB_PORT'}`."
        if not link.up:
            raise RobotStackError(f"{self.name} is down; {fix}")
        if link.bitrate != BITRATE:
            raise RobotStackError(
                f"{self.name} runs at {link.bitrate} bit/s, and a PIPER at {BITRATE}; {fix}"
            )
        if link.state == "BUS-OFF":
            raise RobotStackError(
                f"{self.name} has shut itself off after errors; check the wiring, then {fix}"
            )
        return f"up at {BITRATE} bit/s" + (f" on USB port {link.usb_port}" if link.usb_port else "")

    def claim(self) -> socket.socket:
        """Locks the interface against other runs, until the returned socket closes or its process dies."""
        lock = socket.socket(socket.AF_UNIX)
        try:
            lock.bind(f"\0robot-stack/{self.back_end}/{self.channel}")
        except OSError as error:
            lock.close()
            if error.errno == errno.EADDRINUSE:
                raise RobotStackError(
                    f"Another robot-stack run is using {self.name}; stop that first."
                ) from None
            raise
        return lock
