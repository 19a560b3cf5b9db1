"""The PIPER's CAN ids and units."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

MODE = 0x151
TARGETS = (0x155, 0x156, 0x157)
GRIPPER_TARGET = 0x159
STATUS = 0x2A1
END_POSE = (0x2A2, 0x2A3, 0x2A4)
JOINTS = (0x2A5, 0x2A6, 0x2A7)
GRIPPER = 0x2A8
MOTOR_CURRENTS = tuple(range(0x251, 0x257))
MOTORS = tuple(range(0x261, 0x267))
ENABLE = 0x471
LIMIT_QUERY = 0x472
RANGE_REPLY = 0x473
ACCELERATION_REPLY = 0x47C
SETTING_QUERY = 0x477
STROKE_REPLY = 0x47E
FIRMWARE = 0x4AF

COMMANDS = frozenset({MODE, *TARGETS, GRIPPER_TARGET})
SENT = COMMANDS | {ENABLE, LIMIT_QUERY, SETTING_QUERY, FIRMWARE}
"""The only ids that we may send.

It leaves out stop and reset (0x150), the leader or follower role (0x470), and anything that writes to flash.
"""
READ = COMMANDS | {STATUS, *JOINTS, GRIPPER, *MOTORS, RANGE_REPLY, ACCELERATION_REPLY, STROKE_REPLY, FIRMWARE}
SAMPLED = frozenset({*END_POSE, *MOTOR_CURRENTS})
"""Of these we keep only the latest payload. They are half of the traffic, and the SDK is slow to parse."""
SHIFTED = frozenset(each + shift for each in (*JOINTS, *TARGETS) for shift in (0x10, 0x20))
"""The ids of an arm that was configured with an id offset. The SDK cannot decode them."""
MOVED = frozenset(range(0x3A0, 0x3B0))
"""Where the feedback of an arm can end up after it was paired as a leader or a follower."""

COUNTS = np.append(np.full(6, 180_000 / math.pi), 1e6)
"""CAN units per radian for the six joints, and per metre for the gripper."""
COUNTS_PER_RATE = 100
"""CAN units per rad/s or rad/s² in a limit.

The SDK's comments say 1000, which AgileX has confirmed is wrong.
"""


def describe(identifiers: Iterable[int]) -> str:
    """Formats CAN ids as hexadecimal ranges, such as `251-256, 2A1`."""
    groups = itertools.groupby(enumerate(sorted(identifiers)), lambda pair: pair[1] - pair[0])
    runs = ([identifier for _, identifier in group] for _, group in groups)
    return ", ".join(f"{run[0]:X}" + f"-{run[-1]:X}" * (len(run) > 1) for run in runs)
