"""The simulator, as the simulated and emulated devices see it."""

from typing import Protocol

import numpy as np
from pydantic import Field

from robot_stack.core.records import Record
from robot_stack.core.types import Joints
from robot_stack.robot.config.emulation import FaultKind
from robot_stack.robot.messages import JointSample, Snapshot


class SimState(Record):
    stamp_ns: int
    snapshot: Snapshot
    hand: tuple[float, ...]
    """Where the scripted operator holds the leader arm."""
    ready: int
    """The serial of the request that is laid out, once the operator's hand is back at home."""
    played: int
    """The serial of the latest request whose script has ended."""
    episode: int
    """How many episodes have started."""
    faults: tuple[tuple[FaultKind, str | None], ...]
    """Those in force, each with its camera."""
    positions: dict[str, str] = Field(default_factory=dict)
    """The tripod position at which each camera that has been moved stands."""

    @property
    def joints(self) -> JointSample:
        return JointSample(self.stamp_ns, np.array(self.snapshot.joints))

    def has(self, kind: FaultKind, camera: str | None = None) -> bool:
        return any(kind == each and camera in (None, name) for each, name in self.faults)


class SimHandle(Protocol):
    """In this process or another. Any thread may call it."""

    def state(self) -> SimState: ...

    def drive(self, setpoint: Joints) -> None:
        """Gives the simulator's servos their target."""
