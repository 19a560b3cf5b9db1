"""Emulates a PIPER's controller at the level of CAN frames.

It is based on the vendor's documents, and not on measurements of a real arm.
"""

import errno
import os
import struct
from collections.abc import Callable, Iterator

import can
import numpy as np

from robot_stack.core.clock import NS_PER_S, Clock
from robot_stack.core.types import Floats, Joints
from robot_stack.drivers.emulated.bus import CanDevice, CanFrame
from robot_stack.drivers.emulated.leader import LeaderFrames, target_frames
from robot_stack.drivers.emulated.piper_frames import firmware_frames, paired_frames, pose_frames
from robot_stack.drivers.piper import ids
from robot_stack.robot.config.emulation import EmulationSpec, InjectedFault
from robot_stack.robot.firmware import zero_offset
from robot_stack.robot.models import PIPER, ArmModel
from robot_stack.robot.sim_state import SimHandle, SimState

_RATE_HZ = 200
_SLOW_EVERY = 5
_ENABLE_CYCLES = 30
_STOP = 0x150
_STANDBY, _CAN, _TEACH = 0, 1, 2
_OUT_OF_RANGE, _COLLISION = 4, 7
_HOT, _DRIVER_FAULT, _ENABLED, _ZEROED = 1 << 1, 1 << 5, 1 << 6, 1 << 7
_GRIPPER_ON, _GRIPPER_CLEAR = 1, 2
_CORRUPTED_FRAME, _NO_ACK = 0x08, 0x20
_ERASED = b"\xff" * 7
_AMPERES_PER_RAD, _MAX_CURRENT_A = 20.0, 8.0
_DEFAULT_SLIP = InjectedFault(kind="joint_slipped")


class EmulatedPiper(CanDevice):
    """A PIPER that starts with its motors off and its target at zero. It falls while they are off."""

    def __init__(
        self,
        name: str,
        spec: EmulationSpec,
        sim: SimHandle,
        clock: Clock,
        *,
        model: ArmModel = PIPER,
        with_leader: bool = False,
    ) -> None:
        super().__init__(name, clock, _RATE_HZ)
        self._model = model
        self.ranges_deg = np.degrees([model.lower_rad, model.upper_rad]).T.round(1).tolist()
        self.speed_rad_s, self.acceleration_rad_s2 = 3.0, 5.0
        self.on_frame: Callable[[can.Message], None] = lambda frame: None
        """Called with each frame that arrives from the host."""
        self._spec, self._sim, self._zero = spec, sim, zero_offset(spec.firmware)
        self._leader = LeaderFrames() if with_leader else None
        self._powered, self._enabling = with_leader, 0
        self._mode, self._speed_fraction = _STANDBY, 0.0
        self._target, self._servo = np.zeros(7), np.array(sim.state().snapshot.joints)
        self._gripper_on, self._gripper_error = with_leader, False
        self._cycles = 0
        self._slip, self._slips_in_force = np.zeros(7), 0
        """The true angles minus those that the joints report."""
        slips = (fault for fault in spec.faults if fault.kind == "joint_slipped")
        self._slips_to_come = iter(sorted(slips, key=lambda fault: (fault.episode, fault.after_s)))
        self._log = can.CanutilsLogWriter(spec.can_log, channel=name) if spec.can_log else None

    def close(self) -> None:
        if self._log is not None:
            self._log.stop()

    def check_adapter(self) -> None:
        if self._sim.state().has("adapter_unplugged"):
            raise can.CanOperationError("No such device")

    def on_host_frame(self, frame: can.Message) -> None:
        state = self._sim.state()
        if _is_cut_off(state):
            self.emit_error(_NO_ACK)
        if _is_cut_off(state) or state.has("send_fails"):
            raise can.CanOperationError(os.strerror(errno.ENOBUFS), errno.ENOBUFS)
        frame.timestamp = self._clock.unix_ns() / NS_PER_S
        self.on_frame(frame)
        if self._log is not None:
            self._log.on_message_received(frame)
        self._apply_command((frame.arbitration_id, bytes(frame.data)))
        for reply in self._replies(frame.arbitration_id, bytes(frame.data)):
            self.emit(reply)

    def cycle(self) -> Iterator[CanFrame]:
        state = self._sim.state()
        self._cycles += 1
        leader = list(self._leader.frames(state, self._zero)) if self._leader else []
        if state.has("leader_appears"):
            leader += target_frames(np.array(state.hand) - self._zero)
        for frame in leader:
            self._apply_command(frame)
        if state.has("other_sender") and not _is_cut_off(state):  # The host's socket never sees its frames.
            for frame in target_frames(np.array(state.hand) - self._zero):
                self._apply_command(frame)
                self.queued += 1
        if state.has("bus_errors"):
            self.emit_error(_CORRUPTED_FRAME)
        if state.has("gripper_error"):  # It stays after the fault has ended, until it is cleared.
            self._gripper_on, self._gripper_error = False, True
        self._slip_joints(state)
        if state.has("power_off"):
            self._lose_power()
        self._move(state)
        if not _is_cut_off(state):
            yield from leader
            shift = 0x100 * state.has("feedback_moved")
            for identifier, data in self._feedback(state):
                yield identifier + shift * (ids.STATUS <= identifier <= ids.GRIPPER), data

    def _apply_command(self, frame: CanFrame) -> None:
        identifier, data = frame
        if identifier == ids.MODE and self._mode != _TEACH:
            self._mode, self._speed_fraction = data[0], 1.0 if data[3] == 0xAD else data[2] / 100
        elif identifier in ids.TARGETS:
            first = 2 * ids.TARGETS.index(identifier)
            self._target[first : first + 2] = np.array(struct.unpack(">ii", data)) / ids.COUNTS[0]
        elif identifier == ids.GRIPPER_TARGET:
            self._command_gripper(*struct.unpack(">i2xBx", data))
        elif identifier == ids.ENABLE and data[1] == 2:
            self._enabling = self._enabling or self._cycles + _ENABLE_CYCLES
        elif identifier in (ids.ENABLE, _STOP):
            self._powered, self._enabling, self._mode = False, 0, _STANDBY

    def _command_gripper(self, width_um: int, code: int) -> None:
        self._gripper_error &= not code & _GRIPPER_CLEAR
        self._gripper_on = bool(code & _GRIPPER_ON) and not self._gripper_error
        if self._gripper_on and self._spec.stroke_mm:
            self._servo[6] = np.clip(width_um / 1e6, 0, self._spec.stroke_mm / 1000)

    def _replies(self, identifier: int, data: bytes) -> Iterator[CanFrame]:
        if identifier == ids.FIRMWARE:
            yield from firmware_frames(self._spec.firmware)
        elif identifier == ids.LIMIT_QUERY and self._sim.state().has("limits_corrupted"):
            yield ids.RANGE_REPLY if data[1] == 1 else ids.ACCELERATION_REPLY, data[:1] + _ERASED
        elif identifier == ids.LIMIT_QUERY and data[1] == 1:
            low, high = (round(10 * each) for each in self.ranges_deg[data[0] - 1])
            speed = round(self.speed_rad_s * ids.COUNTS_PER_RATE)
            yield ids.RANGE_REPLY, struct.pack(">BhhHx", data[0], high, low, speed)
        elif identifier == ids.LIMIT_QUERY:
            acceleration = round(self.acceleration_rad_s2 * ids.COUNTS_PER_RATE)
            yield ids.ACCELERATION_REPLY, struct.pack(">BH5x", data[0], acceleration)
        elif identifier == ids.SETTING_QUERY and data[0] == 4:
            yield ids.STROKE_REPLY, struct.pack(">BBB5x", 100, self._spec.stroke_mm, 1)

    def _slip_joints(self, state: SimState) -> None:
        """A joint slips when its fault begins, and stays so when that ends."""
        in_force = sum(kind == "joint_slipped" for kind, _ in state.faults)
        for _ in range(in_force - self._slips_in_force):
            fault = next(self._slips_to_come, _DEFAULT_SLIP)
            self._slip[fault.joint - 1] += np.radians(fault.by_deg)
        self._slips_in_force = in_force

    def _lose_power(self) -> None:
        self._powered, self._mode = False, _STANDBY
        self._gripper_on = self._gripper_error = False
        self._enabling = self._cycles + _ENABLE_CYCLES if self._leader else 0  # A leader enables it again.
        self._target[:], self._slip[:] = 0, 0

    @property
    def _goal(self) -> Floats:
        """The true angles at which the joints report their targets."""
        return (self._target + self._zero + self._slip)[:6]

    def _currents_a(self, joints: Joints) -> Floats:
        """A rough load from gravity on joints 2 and 3, and a push in proportion to each joint's error."""
        if not self._powered:
            return np.zeros(6)
        gravity = np.array([0, 1.5 * np.cos(joints[1]), -1.2 * np.cos(joints[1] + joints[2]), 0, 0, 0])
        error = (self._goal if self._mode == _CAN else self._servo[:6]) - joints[:6]
        return np.asarray(np.clip(gravity + _AMPERES_PER_RAD * error, -_MAX_CURRENT_A, _MAX_CURRENT_A))

    def _move(self, state: SimState) -> None:
        if state.has("motors_off"):
            self._powered, self._enabling, self._mode = False, 0, _STANDBY
        elif 0 < self._enabling <= self._cycles:
            self._powered, self._enabling = True, 0
        if state.has("teach_mode"):  # Only a reset ends it.
            self._mode = _TEACH
        if not self._powered:
            self._approach(np.array(self._model.park_rad), self.speed_rad_s)
        elif self._mode == _CAN and not (state.has("arm_blocked") or state.has("collision")):
            self._approach(self._goal, self.speed_rad_s * self._speed_fraction)
        self._sim.drive(self._servo.copy())

    def _approach(self, goal: Floats, speed_rad_s: float) -> None:
        step = speed_rad_s / _RATE_HZ
        self._servo[:6] += np.clip(goal - self._servo[:6], -step, step)

    def _feedback(self, state: SimState) -> Iterator[CanFrame]:
        joints = np.array(state.snapshot.joints)
        believed = joints - self._slip
        *angles, width = np.rint((believed - self._zero) * ids.COUNTS).astype(int).tolist()
        targets_deg = np.degrees(self._target[:6])
        inside = all(
            low - 0.01 <= each <= high + 0.01
            for each, (low, high) in zip(targets_deg, self.ranges_deg, strict=True)
        )
        status = (
            _COLLISION if state.has("collision") else 0 if inside or self._mode != _CAN else _OUT_OF_RANGE
        )
        yield ids.STATUS, struct.pack(">BBBBBBH", self._mode, status, 1, 0, 0, 0, 0)
        yield from pose_frames(self._model.flange_pose(believed))
        yield from paired_frames(ids.JOINTS, angles)
        gripper = _ZEROED | _ENABLED * self._gripper_on | _DRIVER_FAULT * self._gripper_error
        yield ids.GRIPPER, struct.pack(">ihBx", width if self._spec.stroke_mm else 0, 0, gripper)
        for identifier, current_a in zip(ids.MOTOR_CURRENTS, self._currents_a(joints).tolist(), strict=True):
            yield identifier, struct.pack(">2xh4x", round(1000 * current_a))
        if self._cycles % _SLOW_EVERY == 0:
            for identifier in ids.MOTORS:
                hot = _HOT * (state.has("motor_hot") and identifier == ids.MOTORS[1])
                yield identifier, struct.pack(">HhbBH", 240, 35, 35, _ENABLED * self._powered | hot, 0)


def _is_cut_off(state: SimState) -> bool:
    return state.has("cable_pulled") or state.has("power_off")
