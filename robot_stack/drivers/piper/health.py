"""Translates the arm's status codes and fault bits into text."""

from collections.abc import Iterator
from typing import Any

_MODES = {
    0: "standby",
    1: "CAN",
    2: "teach",
    3: "Ethernet",
    4: "Wi-Fi",
    5: "remote control",
    6: "leader input",
    7: "offline trajectory",
}
_STATES = {
    1: "an emergency stop",
    2: "a pose with no solution",
    3: "a singularity",
    4: "a target out of range",
    5: "lost communication with a joint",
    6: "a brake that is on",
    7: "a collision",
    8: "being dragged too fast",
    9: "a joint fault",
    14: "a controller that is too hot",
    15: "a braking resistor that is too hot",
}
_NO_FAULT = (0, 11, 12, 13)
"""The normal state, and the three states of teach mode."""
_MOTOR_BITS = {
    0: "has low voltage",
    1: "is too hot",
    2: "draws too much current",
    3: "has a driver that is too hot",
    4: "has detected a collision",
    5: "has a driver fault",
    7: "has stalled",
}
_GRIPPER_BITS = {bit: _MOTOR_BITS[bit] for bit in (0, 1, 2, 3, 5)}
_ENABLED_BIT = 6
_COLLISION = 7
_COLLIDED_OR_STALLED = 1 << 4 | 1 << 7


def mode_of(sdk: Any) -> str:
    return _MODES.get(int(sdk.GetArmStatus().arm_status.ctrl_mode), "an unknown")


def is_powered(sdk: Any) -> bool:
    return all(code >> _ENABLED_BIT & 1 for code in _motor_codes(sdk))


def is_as_switched_on(sdk: Any) -> bool:
    """Whether the arm is in standby with every motor off."""
    return mode_of(sdk) == "standby" and not any(code >> _ENABLED_BIT & 1 for code in _motor_codes(sdk))


def is_forced(sdk: Any) -> bool:
    collided = int(sdk.GetArmStatus().arm_status.arm_status) == _COLLISION
    return collided or any(code & _COLLIDED_OR_STALLED for code in _motor_codes(sdk))


def faults_of(sdk: Any) -> Iterator[str]:
    status = sdk.GetArmStatus().arm_status
    if int(status.arm_status) not in _NO_FAULT:
        yield f"it reports {_STATES.get(int(status.arm_status), 'an error')}"
    for index, code in enumerate(_motor_codes(sdk)):
        if status.err_code >> index & 1:
            yield f"joint{index + 1} does not answer"
        if status.err_code >> (8 + index) & 1:
            yield f"joint{index + 1} is past its limit"
        yield from (
            f"joint{index + 1}'s motor {text}" for bit, text in _MOTOR_BITS.items() if code >> bit & 1
        )


def is_gripper_enabled(sdk: Any) -> bool:
    return bool(sdk.GetArmGripperMsgs().gripper_state.status_code >> _ENABLED_BIT & 1)


def gripper_faults_of(sdk: Any) -> Iterator[str]:
    code = sdk.GetArmGripperMsgs().gripper_state.status_code
    yield from (f"the gripper's motor {text}" for bit, text in _GRIPPER_BITS.items() if code >> bit & 1)


def _motor_codes(sdk: Any) -> list[int]:
    motors = sdk.GetArmLowSpdInfoMsgs()
    return [getattr(motors, f"motor_{number}").foc_status_code for number in range(1, 7)]
