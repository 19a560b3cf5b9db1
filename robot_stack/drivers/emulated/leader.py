"""An emulated leader arm that the scripted operator moves."""

import struct
from collections.abc import Iterator

import numpy as np

from robot_stack.core.clock import Clock
from robot_stack.core.types import Joints
from robot_stack.drivers.emulated.bus import CanDevice, CanFrame
from robot_stack.drivers.emulated.piper_frames import paired_frames
from robot_stack.drivers.piper import ids
from robot_stack.robot.config.emulation import EmulationSpec
from robot_stack.robot.sim_state import SimHandle, SimState

_RATE_HZ = 100


def target_frames(pose: Joints) -> Iterator[CanFrame]:
    """Yields what a leader sends: a request for high-follow mode, then its pose as the target."""
    *angles, width = np.rint(pose * ids.COUNTS).astype(int).tolist()
    yield ids.MODE, bytes([1, 1, 100, 0xAD, 0, 0, 0, 0])
    yield from paired_frames(ids.TARGETS, angles)
    yield ids.GRIPPER_TARGET, struct.pack(">iHBB", width, 1000, 1, 0)


class LeaderFrames:
    """Yields a leader's frames only when it moves or a new scene is ready, as one at rest is silent."""

    def __init__(self) -> None:
        self._last: tuple[object, ...] = ()

    def frames(self, state: SimState, zero: Joints) -> Iterator[CanFrame]:
        if (now := (state.hand, state.ready)) != self._last:
            self._last = now
            for frame in target_frames(np.array(state.hand) - zero):
                if not (frame[0] == ids.GRIPPER_TARGET and state.has("trigger_untouched")):
                    yield frame


class EmulatedLeader(CanDevice):
    def __init__(self, name: str, spec: EmulationSpec, sim: SimHandle, clock: Clock) -> None:
        super().__init__(name, clock, _RATE_HZ)
        self._sim, self._leader = sim, LeaderFrames()
        self._zero = np.append(spec.leader_offset_rad, 0)

    def cycle(self) -> Iterator[CanFrame]:
        return self._leader.frames(self._sim.state(), self._zero)
