"""Keys through a real terminal, and pedals and gamepads through evdev's own reader.

No input device can be made here, so a named pipe carries the kernel's events, and the ioctls are stand-ins.
"""

import os
import pty
import select
import struct
import termios
from contextlib import closing

import numpy as np
import pytest
from evdev import _input, ecodes
from running import wait_for

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.drivers.inputs.evdev_devices import Gamepad, Pedal
from robot_stack.drivers.inputs.keyboard import Keyboard, single_keys
from robot_stack.robot.config.teleop import PedalSpec

SECOND = 10**9
STICKS = [
    (axis, (0, -32768, 32767, 0, 0, 0)) for axis in (ecodes.ABS_X, ecodes.ABS_Y, ecodes.ABS_RX, ecodes.ABS_RY)
]


@pytest.fixture
def terminal():
    ours, theirs = pty.openpty()

    def type_in(keyboard, text, now_ns):
        os.write(ours, text)
        wait_for(lambda: select.select([theirs], [], [], 0)[0], 10)
        return keyboard.read(now_ns)

    yield theirs, type_in
    os.close(ours)
    os.close(theirs)


def test_a_terminal_gives_single_keys_and_is_restored(terminal):
    descriptor, type_in = terminal
    before = termios.tcgetattr(descriptor)
    with single_keys(descriptor):
        keyboard = Keyboard(descriptor)
        assert type_in(keyboard, b"\nR x\x1b[A", 0).keys == ["go", "redo", "stop", "help"]
        assert type_in(keyboard, b"\x1b", 0).keys == ["stop"]
        assert type_in(keyboard, b"\x1a\x13", 0).keys == ["help", "help"]  # Ctrl-Z and Ctrl-S are plain keys.
        jogging = Keyboard(descriptor, step_m=0.005)
        assert [type_in(jogging, b"r", round(at_s * SECOND)).keys for at_s in (1, 3, 3.3)] == [
            [],
            [],
            ["redo"],
        ]
    assert termios.tcgetattr(descriptor) == before


def test_a_held_enter_answers_once(terminal):
    descriptor, type_in = terminal
    with single_keys(descriptor):
        keyboard = Keyboard(descriptor)
        presses = [
            type_in(keyboard, b"\n", round(at_s * SECOND)).keys for at_s in (0, 0.6, 0.7, 0.8, 1.4, 2.5)
        ]
    assert presses == [["go"], [], [], [], [], ["go"]]


def test_keys_that_piled_up_make_only_a_small_step(terminal):
    descriptor, type_in = terminal
    with single_keys(descriptor):
        reading = type_in(Keyboard(descriptor, step_m=0.005), b"w" * 50 + b"dgl", 0)
    assert (reading.twist_m.tolist(), reading.grip, reading.keys) == (
        [0.01, -0.005, 0, 0, 0, -0.005],
        True,
        [],
    )


class EventPipe:
    def __init__(self, path):
        self.path, self.axes, self.grabbed = path, STICKS, []
        os.mkfifo(path)

    def send(self, kind, code, value):
        with self.path.open("wb") as pipe:
            pipe.write(struct.pack("llHHi", 0, 0, kind, code, value))

    def key(self, code, value):
        self.send(ecodes.EV_KEY, code, value)


@pytest.fixture
def events(tmp_path, monkeypatch):
    events = EventPipe(tmp_path / "event0")
    for name, answer in {
        "ioctl_devinfo": lambda descriptor: (3, 1, 1, 1, "A device", "usb", ""),
        "ioctl_EVIOCGVERSION": lambda descriptor: 1,
        "ioctl_EVIOCGEFFECTS": lambda descriptor: 0,
        "ioctl_capabilities": lambda descriptor: {ecodes.EV_ABS: events.axes},
        "ioctl_EVIOCGRAB": lambda descriptor, flag: events.grabbed.append(flag),
    }.items():
        monkeypatch.setattr(_input, name, answer)
    return events


def test_one_switch_starts_keeps_and_redoes(events):
    with closing(Pedal(PedalSpec(path=events.path))) as pedal:

        def at(seconds, *values, code=ecodes.KEY_B):
            for value in values:
                events.key(code, value)
            return list(pedal.read(round(seconds * SECOND)).keys)

        assert [at(0, 1), at(0.2, 0), at(0.25, 1, 0)] == [[], ["go"], []]  # The last is a bounce.
        assert [at(1, 1), at(1.5, 2), at(2.1, 2), at(2.5, 0)] == [[], [], ["redo"], []]
        assert [at(3, 1, 2, 0, code=ecodes.KEY_C), at(4, 1, 0, code=ecodes.KEY_A)] == [["stop"], ["redo"]]
    assert events.grabbed == [1]


def test_a_pedal_a_gamepad_and_the_terminal_take_over_and_hand_back(events, terminal):
    with closing(Pedal(PedalSpec(path=events.path, take_over="KEY_A"))) as pedal:
        for value in (1, 2, 0):
            events.key(ecodes.KEY_A, value)
        assert pedal.read(0).keys == ["switch"]
    with pytest.raises(InputError, match="key of go or stop"):
        Pedal(PedalSpec(path=events.path, take_over="KEY_C"))
    with closing(Gamepad(events.path, 0.1)) as pad:
        events.key(ecodes.BTN_TR, 1)
        assert pad.read(0).keys == ["switch"]
    descriptor, type_in = terminal
    with single_keys(descriptor):
        assert type_in(Keyboard(descriptor, step_m=0.005), b"tb", 0).keys == ["take_over", "hand_back"]


def test_sticks_count_only_past_the_dead_zone_and_with_the_bumper_held(events):
    with closing(Gamepad(events.path, 0.1)) as pad:
        events.send(ecodes.EV_ABS, ecodes.ABS_Y, -32768)
        events.send(ecodes.EV_ABS, ecodes.ABS_X, 3000)
        pad.read(0)
        assert not pad.read(SECOND // 50).twist_m.any()
        events.key(ecodes.BTN_TL, 1)
        assert pad.read(2 * SECOND // 50).twist_m == pytest.approx([0.002, 0, 0, 0, 0, 0])
        assert np.abs(pad.read(10 * SECOND).twist_m).max() == pytest.approx(
            0.005
        )  # A stall is not made up for.
        for button in (ecodes.BTN_SOUTH, ecodes.BTN_EAST, ecodes.BTN_START):
            events.key(button, 1)
        events.send(ecodes.EV_SYN, ecodes.SYN_DROPPED, 0)
        reading = pad.read(11 * SECOND)
    assert (reading.keys, reading.grip, reading.twist_m.any()) == (["stop", "go"], True, False)


def test_a_wrong_missing_or_unplugged_device_is_named(events, tmp_path):
    events.axes = []
    with pytest.raises(InputError, match="does not have two sticks"):
        Gamepad(events.path, 0.1)
    with pytest.raises(InputError, match="There is no pedal"):
        Pedal(PedalSpec(path=tmp_path / "absent"))
    with pytest.raises(InputError, match="KEY_ENTER"):
        Pedal(PedalSpec(path=events.path, go="KEY_ENTR"))
    pedal = Pedal(PedalSpec(path=events.path))
    pedal.close()
    with pytest.raises(RobotStackError, match="unplugged"):
        pedal.read(0)
