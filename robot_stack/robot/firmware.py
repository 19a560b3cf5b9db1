"""The PIPER's firmware versions, and what they mean for its joint angles."""

import re
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from robot_stack.core.types import Joints

Version = tuple[int, int, int]

OLDEST_SUPPORTED: Version = (1, 5, 2)
_NEW_ZEROS: Version = (1, 6, 3)
OLD_ZEROS_OFFSET: Joints = np.radians([0, -2, 2, 0, 0, 0, 0])
_IN_REPLY = re.compile(rb"S-V\d{1,2}\.\d{1,2}-(\d{1,2}?(?=(\d{6})?(\D|$))|\d)")


def find_firmware(reply: bytes) -> str | None:
    """The version in an arm's whole reply to the query.

    The production date follows it with no separator, so `S-V1.8-10250925` is S-V1.8-10, made on 2025-09-25.
    """
    found = _IN_REPLY.search(reply)
    return found[0].decode() if found else None


def parse_firmware(text: str) -> Version | None:
    found = re.fullmatch(r"S-V(\d{1,2})\.(\d{1,2})-(\d{1,2})", text, re.ASCII)
    return (int(found[1]), int(found[2]), int(found[3])) if found else None


def zero_offset(firmware: str) -> Joints:
    """What to add to this firmware's angles for them to be ours, which are those of S-V1.6-3 and later.

    The driver does so, and thus one pose has the same angles on every arm and in every episode.
    """
    version = parse_firmware(firmware)
    return OLD_ZEROS_OFFSET.copy() if version is not None and version < _NEW_ZEROS else np.zeros(7)


def _known_firmware(text: str) -> str:
    if parse_firmware(text) is None:
        raise ValueError(f"{text!r:.40} is no firmware version; write it as `doctor` does, as in S-V1.8-2.")
    return text


Firmware = Annotated[str, AfterValidator(_known_firmware)]
