"""Assembles CAN frames into complete joint samples."""

import math
import struct
from collections import deque
from typing import Any

import numpy as np

from robot_stack.core.types import Floats, Joints
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.can_link import CanLink
from robot_stack.drivers.piper.model_check import WINDOW
from robot_stack.robot.messages import JointSample

_CURRENTS_MA = struct.Struct(">" + "2xh4x" * 6)
_POSITION_UM = struct.Struct(">3i12x")


class FrameDecoder:
    """Joins the three frames that carry the six joint angles, and drops incomplete groups.

    Angles are in radians from the firmware's own zeros, with no offset applied.
    """

    def __init__(self, link: CanLink) -> None:
        self._link, self._sdk = link, link.sdk
        self.stamps_ns: dict[int, int] = {}
        """When each CAN id was last received."""
        self.latest: JointSample | None = None
        self.firmware_reply = bytearray()
        self.flange_samples: deque[tuple[Joints, Floats]] | None = deque(maxlen=WINDOW)
        """The latest angles, each with the flange position that came with it. None stops collecting them."""
        self._pending: set[int] = set()
        self._target_angles: list[int] = []

    def read(self) -> tuple[list[JointSample], list[JointSample]]:
        """Returns the arm's new states, and the new targets from another sender such as a leader arm."""
        states, targets = [], []
        for frame, stamp_ns in self._link.receive():
            identifier = frame.arbitration_id
            self.stamps_ns[identifier] = stamp_ns
            if self._completes(ids.JOINTS, identifier) and ids.GRIPPER in self.stamps_ns:
                stamp_ns = max(stamp_ns, self.latest.stamp_ns + 1) if self.latest else stamp_ns
                self.latest = JointSample(stamp_ns, self._state(), self._currents_a())
                states.append(self.latest)
                if self.flange_samples is not None and (pose := self._joined(ids.END_POSE)):
                    self.flange_samples.append(
                        (self.latest.position, np.array(_POSITION_UM.unpack(pose)) / 1e6)
                    )
            elif identifier == ids.FIRMWARE:
                self.firmware_reply += frame.data
            elif (
                is_complete := self._completes(ids.TARGETS, identifier)
            ) or identifier == ids.GRIPPER_TARGET:
                if is_complete:
                    self._target_angles = _angles(self._sdk.GetArmJointCtrl().joint_ctrl)
                if (target := self._target()) is not None:
                    targets.append(JointSample(stamp_ns, target))
        return states, targets

    @property
    def overheard_ns(self) -> int | None:
        """When another sender last commanded the arm. Our own commands are not echoed back."""
        return max((self.stamps_ns[each] for each in ids.COMMANDS if each in self.stamps_ns), default=None)

    def _completes(self, group: tuple[int, int, int], identifier: int) -> bool:
        if identifier not in group:
            return False
        if identifier == group[0]:
            self._pending -= set(group)
        self._pending.add(identifier)
        if identifier != group[-1]:
            return False
        is_complete = self._pending >= set(group)
        self._pending -= set(group)
        return is_complete

    def _state(self) -> Joints:
        width = self._sdk.GetArmGripperMsgs().gripper_state.grippers_angle
        return np.asarray(np.divide([*_angles(self._sdk.GetArmJointMsgs().joint_state), width], ids.COUNTS))

    def _currents_a(self) -> Floats | None:
        data = self._joined(ids.MOTOR_CURRENTS)
        return None if data is None else np.array(_CURRENTS_MA.unpack(data)) / 1000

    def _joined(self, identifiers: tuple[int, ...]) -> bytes | None:
        """The latest payloads of these ids, end to end. None until each has come."""
        try:
            return b"".join([self._link.payloads[each] for each in identifiers])
        except KeyError:
            return None

    def _target(self) -> Joints | None:
        if not self._target_angles:
            return None
        if ids.GRIPPER_TARGET in self.stamps_ns:
            width = self._sdk.GetArmGripperCtrl().gripper_ctrl.grippers_angle
        elif ids.GRIPPER in self.stamps_ns:  # The leader's trigger has not been touched yet.
            width = self._sdk.GetArmGripperMsgs().gripper_state.grippers_angle
        else:
            width = math.nan  # Nor is the follower on this bus.
        return np.asarray(np.divide([*self._target_angles, width], ids.COUNTS))


def _angles(message: Any) -> list[int]:
    return [getattr(message, f"joint_{number}") for number in range(1, 7)]
