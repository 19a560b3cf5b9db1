"""The gripper's commands and faults."""

from typing import Any

from robot_stack.core.clock import to_ns
from robot_stack.drivers.piper import health

_ON, _OFF_AND_CLEAR = 0x01, 0x02
_RESPONSE_NS = to_ns(0.5)
"""How long the gripper has to show, in its status, that it was switched on or reset."""
_COMMANDED_NS = to_ns(0.1)


class Gripper:
    def __init__(self, sdk: Any, grip_nm: float, now_ns: int) -> None:
        self._sdk, self._effort = sdk, round(grip_nm * 1000)
        self._commanded_ns = self._reset_ns = now_ns - _RESPONSE_NS
        self._as_commanded_ns = now_ns

    def send(self, width_um: int, now_ns: int) -> None:
        self._sdk.GripperCtrl(width_um, self._effort, _ON, 0)
        self._commanded_ns = now_ns

    def reset(self, width_um: int, now_ns: int) -> None:
        """Clears its errors. That switches its motor off for a moment, so it lets go of what it holds."""
        self._sdk.GripperCtrl(width_um, self._effort, _OFF_AND_CLEAR, 0)
        self.send(width_um, now_ns)
        self._reset_ns = now_ns

    def faults(self, now_ns: int, *, arm_is_powered: bool) -> list[str]:
        """Its error bits, or else that it stays off although it is commanded. Call it in every cycle."""
        is_commanded = arm_is_powered and now_ns - self._commanded_ns < _COMMANDED_NS
        if health.is_gripper_enabled(self._sdk) or not is_commanded:
            self._as_commanded_ns = now_ns
        if now_ns - self._reset_ns < _RESPONSE_NS:
            return []
        stays_off = now_ns - self._as_commanded_ns >= _RESPONSE_NS
        return list(health.gripper_faults_of(self._sdk)) or ["the gripper's motor stays off"] * stays_off
