"""The terminal's keys. They come through standard input, so they work over SSH and on Wayland alike."""

import os
import re
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.robot.operator_input import Key, OperatorInput

JOG_HELP = (
    "w/s, a/d and e/q move the gripper ahead, left and up; u/o, i/k and j/l turn it; g opens or closes it. "
    "r counts only if pressed twice."
)

_KEYS: dict[str, Key] = {
    "\n": "go",
    "\r": "go",
    " ": "stop",
    "\x1b": "stop",
    "r": "redo",
    "y": "success",
    "n": "failure",
    "h": "home",
    "p": "park",
    "v": "accept_view",
    "t": "take_over",
    "b": "hand_back",
}
_JOG_KEYS = ("ws", "ad", "eq", "ou", "ki", "jl")
"""For each axis of the twist, its positive key and its negative key."""
_ARROW_OR_FUNCTION_KEY = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.)")
_REPEAT_NS = to_ns(0.7)
"""Longer than the delay before auto-repeat, so that a held key or pedal answers only one question."""
_MAX_STEPS_PER_READ = 2
"""Stops keys that queued up on a slow connection from causing one large move."""


@contextmanager
def single_keys(descriptor: int = 0) -> Iterator[None]:
    """Has a terminal pass each key on at once, without echoing it.

    Ctrl-Z, Ctrl-\\ and Ctrl-S are switched off, as each would leave the arm moving unattended.
    """
    if not os.isatty(descriptor):
        yield
        return
    before = termios.tcgetattr(descriptor)
    try:
        tty.setcbreak(descriptor)
        mode = termios.tcgetattr(descriptor)
        mode[tty.IFLAG] &= ~termios.IXON
        mode[tty.CC][termios.VSUSP] = mode[tty.CC][termios.VQUIT] = b"\0"
        termios.tcsetattr(descriptor, termios.TCSANOW, mode)
        yield
    finally:
        with suppress(termios.error):  # The terminal may be gone.
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, before)


class Keyboard:
    """Reads single keys from a terminal.

    From a pipe it reads one key per line, and an empty line is Enter.
    """

    def __init__(self, descriptor: int = 0, step_m: float = 0.0) -> None:
        self._descriptor, self._step_m = descriptor, step_m
        self._is_terminal = os.isatty(descriptor)
        self._partial_line = ""
        self._repeat_until_ns: dict[str, int] = {}

    def read(self, now_ns: int) -> OperatorInput:
        typed = [each for each in self._typed() if not self._should_ignore(each, now_ns)]
        steps = np.array([typed.count(more) - typed.count(less) for more, less in map(tuple, _JOG_KEYS)])
        jogs = {"g", *"".join(_JOG_KEYS)} if self._step_m else set()
        keys = [_KEYS.get(each, "help") for each in typed if each not in jogs]
        return OperatorInput(
            keys,
            steps.clip(-_MAX_STEPS_PER_READ, _MAX_STEPS_PER_READ) * self._step_m,
            "g" in jogs and "g" in typed,
        )

    def _typed(self) -> list[str]:
        if not select.select([self._descriptor], [], [], 0)[0]:
            return []
        received = b""
        with suppress(OSError):  # As when an SSH connection drops.
            received = os.read(self._descriptor, 4096)
        if not received:
            raise RobotStackError(
                "Standard input was closed, so no key can be read; use a terminal, or --auto with --rig sim."
            )
        text = received.decode(errors="replace")
        if self._is_terminal:
            return list(_ARROW_OR_FUNCTION_KEY.sub("", text).lower())
        *lines, self._partial_line = (self._partial_line[-80:] + text.lower()).split("\n")
        return [line.strip() or (" " if " " in line else "\n") for line in lines]

    def _should_ignore(self, key: str, now_ns: int) -> bool:
        needs_double_press = key == "r" and self._step_m > 0  # r is next to a jog key.
        if not (self._is_terminal and (needs_double_press or key in "\n\rg")):
            return False
        repeat_until_ns, self._repeat_until_ns[key] = self._repeat_until_ns.get(key, 0), now_ns + _REPEAT_NS
        return (now_ns < repeat_until_ns) != needs_double_press
