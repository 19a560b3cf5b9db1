"""A leader arm in the scripted operator's hand."""

import struct
from collections.abc import Iterator

import numpy as np

from robot_stack.core.clock import Clock
from robot_stack.core.types import Joints
from robot_stack.drivers.emulated.bus import CanDevice, CanFrame
from robot_stack.drivers.piper import ids
from robot_stack.robot.sim_state import SimHandle, SimState

_RATE_HZ = 100


def target_frames(pose: Joints) -> Iterator[CanFrame]:
    """What a leader sends: a call for high-follow, then its pose as the target."""
    *angles, width = np.rint(pose * ids.COUNTS).astype(int).tolist()
    yield ids.MODE, bytes([1, 1, 100, 0xAD, 0, 0, 0, 0])
    for index, identifier in enumerate(ids.TARGETS):
        yield identifier, struct.pack(">ii", *angles[2 * index : 2 * index + 2])
    yield ids.GRIPPER_TARGET, struct.pack(">iHBB", width, 1000, 1, 0)


class Hand:
    """A leader is silent while it is held still. Taking hold of it for a new scene stirs it."""

    def __init__(self) -> None:
        self._last: tuple[object, ...] = ()

    def frames(self, world: SimState, zero: Joints) -> Iterator[CanFrame]:
        if (now := (world.hand, world.ready)) != self._last:
            self._last = now
            yield from target_frames(np.array(world.hand) - zero)


class EmulatedLeader(CanDevice):
    def __init__(self, name: str, world: SimHandle, clock: Clock) -> None:
        super().__init__(name, clock, _RATE_HZ)
        self._world, self._hand = world, Hand()

    def cycle(self) -> Iterator[CanFrame]:
        return self._hand.frames(self._world.state(), np.zeros(7))
