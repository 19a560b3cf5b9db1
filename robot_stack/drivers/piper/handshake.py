"""The start-up checks: that an arm is present, and what its firmware, limits and gripper stroke are."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from robot_stack.core.clock import Clock, to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.can_link import CanLink
from robot_stack.drivers.piper.decoder import FrameDecoder
from robot_stack.robot.arm_messages import Limits, SendError
from robot_stack.robot.firmware import OLDEST_SUPPORTED, find_firmware, parse_firmware
from robot_stack.robot.safety.controller import OTHER_SENDER_SEEN

T = TypeVar("T")

_FEEDBACK_TIMEOUT_S = 2.0
_DRAIN_S = 0.1
"""Frames that an earlier run left in the transmit queue go out within this time, once the arm answers."""
_LISTEN_S = 0.2
"""Nothing is sent for this long either, which is enough to detect a moving leader or another program."""
_REPLY_ENDED_NS = to_ns(0.02)
_NONSENSE_RATE = 0x7FFF
PAIRING_HELP = '"After pairing two arms" in docs/how-to/set-up-hardware.md'
FEEDBACK_MOVED_FIX = (
    "its feedback has moved to the ids 3A0-3AF, as happens after leader-follower pairing; configure it as a "
    f"follower and switch it off and on, as {PAIRING_HELP} shows"
)
_REPLY_TIMEOUT_S = 0.25
_ATTEMPTS = 4
_POLL_NS = to_ns(0.002)
_STROKE_SETTING = 4
_EXPECTED = frozenset({ids.STATUS, ids.GRIPPER, *ids.JOINTS, *ids.MOTORS})


class BusInUseError(RobotStackError):
    """A leader arm or another program is already commanding the arm."""


class Handshake:
    """Queries an arm without commanding it.

    With no arm connected, the SDK reports a healthy arm at zero, so only received frames are trusted.
    """

    def __init__(self, link: CanLink, decoder: FrameDecoder, clock: Clock) -> None:
        self._link, self._decoder, self._clock = link, decoder, clock

    def wait_for_feedback(self) -> None:
        decoder = self._decoder
        if not self._wait(
            lambda: decoder.latest and decoder.stamps_ns.keys() >= _EXPECTED, _FEEDBACK_TIMEOUT_S
        ):
            seen = f" The ids seen are {ids.describe(self._link.counts)}." if self._link.counts else ""
            raise RobotStackError(self._diagnose_silence() + seen)
        self._wait(lambda: None, _DRAIN_S)
        self._link.other_sender.seen_ns = None
        self._wait(lambda: None, _LISTEN_S)
        if self._link.other_sender.seen_ns is not None:
            raise RobotStackError(f"The arm on {self._link.name} cannot be used, as {OTHER_SENDER_SEEN}.")

    def firmware(self) -> str:
        """Reads the whole reply, as the SDK keeps only eight characters of the version."""
        decoder = self._decoder

        def query(sdk: Any) -> None:
            decoder.firmware_reply.clear()
            sdk.SearchPiperFirmwareVersion()

        def reply() -> str | None:
            has_ended = self._clock.now_ns() - decoder.stamps_ns.get(ids.FIRMWARE, 0) >= _REPLY_ENDED_NS
            return find_firmware(bytes(decoder.firmware_reply)) if has_ended else None

        firmware = self._query("its firmware version", query, reply)
        if (parse_firmware(firmware) or OLDEST_SUPPORTED) < OLDEST_SUPPORTED:
            raise RobotStackError(
                f"The firmware {firmware} is too old for piper_sdk; upgrade it to S-V1.5-2 or later."
            )
        return firmware

    def stroke_m(self) -> float:
        def reply() -> Any:
            if ids.STROKE_REPLY not in self._decoder.stamps_ns:
                return None
            return self._link.sdk.GetGripperTeachingPendantParamFeedback().arm_gripper_teaching_param_feedback

        setting = self._query(
            "its gripper's stroke", lambda sdk: sdk.ArmParamEnquiryAndConfig(_STROKE_SETTING), reply
        )
        if setting.max_range_config == 0:
            raise RobotStackError(
                "The gripper has no stroke configured, so it reads 0 and ignores commands; "
                'set it once, as "The gripper\'s stroke" in docs/how-to/set-up-hardware.md shows.'
            )
        return float(setting.max_range_config / 1000)

    def limits(self, stroke_m: float) -> Limits:
        """Returns the limits in the firmware's own angles.

        Joints are queried one by one, because the SDK's call for all six returns the last reply six times.
        """
        lower, upper, speeds, accelerations = zip(*map(self._joint_limits, range(1, 7)), strict=True)
        return Limits(np.array([*lower, 0]), np.array([*upper, stroke_m]), min(speeds), min(accelerations))

    def _joint_limits(self, number: int) -> tuple[float, float, float, float]:
        sdk, what = self._link.sdk, f"the limits of joint{number}"

        def range_reply() -> tuple[int, int, int] | None:
            found = sdk.GetCurrentMotorAngleLimitMaxVel().current_motor_angle_limit_max_vel
            is_this_joint = found.motor_num == number
            return (
                (found.min_angle_limit, found.max_angle_limit, found.max_joint_spd) if is_this_joint else None
            )

        def acceleration_reply() -> tuple[int] | None:
            found = sdk.GetCurrentMotorMaxAccLimit().current_motor_max_acc_limit
            return (found.max_joint_acc,) if found.joint_motor_num == number else None

        low, high, *rates = (
            *self._query(what, lambda sdk: sdk.SearchMotorMaxAngleSpdAccLimit(number, 1), range_reply),
            *self._query(what, lambda sdk: sdk.SearchMotorMaxAngleSpdAccLimit(number, 2), acceleration_reply),
        )
        speed, acceleration = (rate / ids.COUNTS_PER_RATE or math.inf for rate in rates)  # 0 is "not set".
        if not -3600 <= low < high <= 3600 or max(rates) >= _NONSENSE_RATE:
            raise RobotStackError(
                f"The arm's stored limits of joint{number} are nonsense ({low / 10:g} to {high / 10:g} "
                f"degrees, {speed:g} rad/s, {acceleration:g} rad/s2), as happens after leader-follower "
                f"pairing; restore its defaults, as {PAIRING_HELP} shows."
            )
        return math.radians(low / 10), math.radians(high / 10), speed, acceleration

    def _query(self, what: str, query: Callable[[Any], None], reply: Callable[[], T | None]) -> T:
        for attempt in range(1, _ATTEMPTS + 1):
            if self._decoder.overheard_ns is not None:
                raise BusInUseError(
                    f"A leader arm or another program is sending targets on {self._link.name}, "
                    "and would fight ours; unplug or stop it. "
                    "To record from that leader, set teleop to shared_leader."
                )
            try:
                with self._link.sending() as sdk:
                    query(sdk)
            except SendError as error:
                if attempt == _ATTEMPTS:
                    raise RobotStackError(f"The arm cannot be asked for {what}: {error}.") from None
            if found := self._wait(reply, _REPLY_TIMEOUT_S):
                return found
        raise RobotStackError(f"The arm on {self._link.name} does not report {what}; switch it off and on.")

    def _wait(self, found: Callable[[], T], timeout_s: float) -> T:
        deadline_ns = self._clock.now_ns() + to_ns(timeout_s)
        while True:
            self._decoder.read()
            if (value := found()) or self._clock.now_ns() >= deadline_ns:
                return value
            self._clock.sleep_until(self._clock.now_ns() + _POLL_NS)

    def _diagnose_silence(self) -> str:
        name, seen = self._link.name, self._link.counts.keys()
        if seen & ids.MOVED:
            return f"The arm on {name} cannot be used, as {FEEDBACK_MOVED_FIX}."
        if seen & ids.SHIFTED:
            return f"The arm on {name} uses shifted CAN ids; set its offsets to 0, as {PAIRING_HELP} shows."
        if seen & set(ids.JOINTS):
            missing = ids.describe(_EXPECTED - seen)
            return f"The arm on {name} never sends {missing}; check that its gripper is connected."
        if seen & ids.COMMANDS:
            return f"Only a leader is sending on {name}; swap the adapters' names, or switch the follower on."
        return (
            f"No arm answers on {name}{f' ({self._link.trouble})' if self._link.trouble else ''}; "
            "check its power and its CAN cable, and that it is not configured as a leader. "
            f"Or else {self._link.replug_advice}."
        )
