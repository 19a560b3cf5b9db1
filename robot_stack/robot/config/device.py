"""What the sections of a rig file that name a `driver` have in common."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar

from robot_stack.core.clock import Clock
from robot_stack.core.config import Settings
from robot_stack.core.extras import Extra

if TYPE_CHECKING:
    from robot_stack.robot.config.rig import RigSpec
    from robot_stack.robot.sim_state import SimHandle


class DeviceSpec(Settings):
    """The keys of one device. Each driver has a subclass, with its own keys and a way to open the device."""

    extras: ClassVar[tuple[Extra, ...]] = ()
    """The optional dependencies that opening it needs."""
    driver: str


class _Closable(Protocol):
    def close(self) -> None: ...


D = TypeVar("D", bound=_Closable)


@dataclass(frozen=True)
class DeviceContext:
    """What a driver is given to open its device.

    A driver must open an emulator if the rig has an `emulation`, so that no simulation reaches hardware.
    """

    rig: "RigSpec"
    clock: Clock
    stack: ExitStack
    """Closing it closes every device that was opened with this context."""
    simulator: "SimHandle | None" = None

    @property
    def sim(self) -> "SimHandle":
        assert self.simulator is not None
        return self.simulator

    def keep(self, device: D) -> D:
        """Gives the device back, and closes it when the run ends."""
        return self.stack.enter_context(closing(device))
