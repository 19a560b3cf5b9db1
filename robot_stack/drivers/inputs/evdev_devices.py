"""Foot pedals and gamepads, read from the kernel through evdev. They need no window or focus."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import evdev
import numpy as np
from evdev import ecodes

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.robot.config.teleop import PedalSpec
from robot_stack.robot.operator_input import Key, OperatorInput

_PRESSED, _RELEASED = 1, 0
_LONG_PRESS_NS = to_ns(1.0)
_BOUNCE_NS = to_ns(0.3)
_DEAD_ZONE = 0.15
_MAX_STEP_S = 0.05


class _Device:
    def __init__(self, kind: str, path: Path) -> None:
        self._kind = kind
        try:
            self._handle = evdev.InputDevice(str(path))
        except PermissionError:
            raise RobotStackError(
                f"You may not read the {kind} at {path}; run `sudo usermod -aG input $USER`, "
                "and log in again."
            ) from None
        except OSError as error:
            raise InputError(
                f"There is no {kind} at {path} ({error.strerror}); plug it in, or use a path that "
                "`robot-stack doctor` lists."
            ) from None
        try:
            self._handle.grab()  # A pedal is a keyboard too, and would also type into the terminal.
        except OSError:
            self._handle.close()
            raise RobotStackError(
                f"Another program has grabbed the {kind} at {path}; stop that first."
            ) from None
        self.name = self._handle.name

    def close(self) -> None:
        self._handle.close()

    def _events(self) -> list[Any]:
        try:
            return list(self._handle.read())
        except BlockingIOError:
            return []
        except OSError:
            raise RobotStackError(f"The {self._kind} was unplugged; plug it in, and start again.") from None


class Pedal(_Device):
    """A foot pedal. Holding `go` for a second counts as `redo`, so a pedal with one switch is enough."""

    def __init__(self, spec: PedalSpec) -> None:
        self._keys: dict[int, Key] = {
            _code(spec.stop): "stop",
            _code(spec.redo): "redo",
            _code(spec.go): "go",
        }
        if len(self._keys) < 3:
            raise InputError("Two of the pedal's go, redo and stop have the same key; give each its own.")
        if spec.take_over is not None:
            if self._keys.get(_code(spec.take_over)) in ("go", "stop"):
                raise InputError(
                    "The pedal's take_over has the key of go or stop; give it another, or redo's."
                )
            self._keys[_code(spec.take_over)] = "switch"
        super().__init__("pedal", spec.path)
        self._down_ns: int | None = None
        self._debounce_until_ns = 0

    def read(self, now_ns: int) -> OperatorInput:
        keys: list[Key] = []
        for event in self._events():
            key = self._keys.get(event.code) if event.type == ecodes.EV_KEY else None
            if key == "go" and event.value == _PRESSED and now_ns >= self._debounce_until_ns:
                self._down_ns = now_ns
            elif key == "go" and event.value == _RELEASED:
                keys += ["go"] if self._down_ns is not None else []
                self._down_ns, self._debounce_until_ns = None, now_ns + _BOUNCE_NS
            elif key and key != "go" and event.value == _PRESSED:
                keys.append(key)
        if self._down_ns is not None and now_ns - self._down_ns >= _LONG_PRESS_NS:
            self._down_ns = None
            keys.append("redo")
        return OperatorInput(keys)


def _code(name: str) -> int:
    names = [each for each in ecodes.ecodes if each.startswith(("KEY_", "BTN_"))]
    if name not in names:
        nearest = difflib.get_close_matches(name[:40].upper(), names, n=1) or ["KEY_B"]
        raise InputError(
            f"The pedal has no key {name!r:.40}; give a name as evtest shows it, such as {nearest[0]}."
        )
    return int(ecodes.ecodes[name])


_BUTTONS: Mapping[int, Key] = {
    ecodes.BTN_START: "go",
    ecodes.BTN_SELECT: "redo",
    ecodes.BTN_EAST: "stop",
    ecodes.BTN_TR: "switch",
}
_AXES = (ecodes.ABS_Y, ecodes.ABS_X, ecodes.ABS_RY, ecodes.ABS_HAT0X, ecodes.ABS_HAT0Y, ecodes.ABS_RX)
"""The axes in the order of a twist: x, y, z, roll, pitch, yaw. On a stick, up and left are negative."""


class Gamepad(_Device):
    """The sticks count only while the left bumper is held, so a pad that is put down moves nothing."""

    def __init__(self, path: Path, speed_m_s: float) -> None:
        self._speed_m_s = speed_m_s
        super().__init__("gamepad", path)
        self._ranges = dict(self._handle.capabilities().get(ecodes.EV_ABS, ()))
        if not {ecodes.ABS_X, ecodes.ABS_Y, ecodes.ABS_RX, ecodes.ABS_RY} <= self._ranges.keys():
            self.close()
            raise InputError(f"{path} does not have two sticks; use the path that ends in -event-joystick.")
        self._values = {axis: info.value for axis, info in self._ranges.items()}
        self._bumper_held = False
        self._last_ns: int | None = None

    def read(self, now_ns: int) -> OperatorInput:
        keys, grips = [], 0
        for event in self._events():
            if event.type == ecodes.EV_ABS:
                self._values[event.code] = event.value
            elif (event.type, event.code) == (ecodes.EV_SYN, ecodes.SYN_DROPPED):
                self._bumper_held = False  # The bumper's release may be among the dropped events.
            elif (event.type, event.code) == (ecodes.EV_KEY, ecodes.BTN_TL):
                self._bumper_held = event.value != _RELEASED
            elif (event.type, event.value) == (ecodes.EV_KEY, _PRESSED):
                keys += [_BUTTONS[event.code]] if event.code in _BUTTONS else []
                grips += event.code == ecodes.BTN_SOUTH
        elapsed_s = min((now_ns - (now_ns if self._last_ns is None else self._last_ns)) / 1e9, _MAX_STEP_S)
        self._last_ns = now_ns
        sticks = np.array([self._deflection(axis) for axis in _AXES]) * self._bumper_held
        return OperatorInput(keys, -sticks * self._speed_m_s * elapsed_s, grips % 2 == 1)

    def _deflection(self, axis: int) -> float:
        info = self._ranges.get(axis)
        if info is None or info.max <= info.min:
            return 0.0
        fraction = float(np.clip(2 * (self._values[axis] - info.min) / (info.max - info.min) - 1, -1, 1))
        return float(np.sign(fraction)) * max(0.0, abs(fraction) - _DEAD_ZONE) / (1 - _DEAD_ZONE)


def list_inputs() -> list[Path]:
    """Lists the input devices by their /dev/input/by-id paths, which stay the same after a reboot."""
    return sorted(Path("/dev/input/by-id").glob("*-event-*"))
