"""The PIPER's firmware versions, and what they mean for its joint angles."""

import math
import re

import numpy as np

from robot_stack.core.types import Joints

Version = tuple[int, int, int]

OLDEST_SUPPORTED: Version = (1, 5, 2)
_NEW_ZEROS: Version = (1, 6, 3)
_SHIFT_RAD = math.radians(2)


def parse_firmware(text: str) -> Version | None:
    found = re.fullmatch(r"S-V(\d{1,2})\.(\d{1,2})-(\d{1,2})", text, re.ASCII)
    return (int(found[1]), int(found[2]), int(found[3])) if found else None


def zero_offset(firmware: str) -> Joints:
    """What to add to this firmware's angles for them to be ours, which are those of S-V1.6-3 and later.

    The driver does so, and thus one pose has the same angles on every arm and in every episode.
    """
    version = parse_firmware(firmware)
    shift = _SHIFT_RAD if version is not None and version < _NEW_ZEROS else 0.0
    return np.array([0, -shift, shift, 0, 0, 0, 0])
