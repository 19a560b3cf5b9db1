"""Encodes the longer messages of an emulated PIPER as CAN frames."""

import math
import struct
from collections.abc import Iterator, Sequence

from robot_stack.core.types import Floats
from robot_stack.drivers.emulated.bus import CanFrame
from robot_stack.drivers.piper import ids


def paired_frames(identifiers: Sequence[int], values: Sequence[int]) -> Iterator[CanFrame]:
    """Two 32-bit values to a frame, as angles and poses are sent."""
    for index, identifier in enumerate(identifiers):
        yield identifier, struct.pack(">ii", *values[2 * index : 2 * index + 2])


def pose_frames(flange: Floats) -> Iterator[CanFrame]:
    """The flange's position in micrometres, then its fixed-axis xyz angles in thousandths of a degree."""
    (xx, _, _, x_m), (yx, _, _, y_m), (zx, zy, zz, z_m) = flange[:3].tolist()
    angles = math.atan2(zy, zz), math.atan2(-zx, math.hypot(xx, yx)), math.atan2(yx, xx)
    values = [*(1e6 * each for each in (x_m, y_m, z_m)), *(1000 * math.degrees(each) for each in angles)]
    return paired_frames(ids.END_POSE, list(map(round, values)))


def firmware_frames(firmware: str) -> Iterator[CanFrame]:
    """Eleven frames, with the fields where pyAgxArm reads them. A date directly follows the version."""
    version_date_and_node = b"\0\0".join([f"{firmware}250925".encode(), b"15"])
    reply = struct.pack("16s16s28s28s", b"H-V1.2-1", b"10", b"ARM_MC", version_date_and_node)
    return ((ids.FIRMWARE, reply[start : start + 8]) for start in range(0, len(reply), 8))
