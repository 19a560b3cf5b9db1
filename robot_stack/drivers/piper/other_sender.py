"""Detects another program on this PC that sends on our CAN interface.

The vendor's SDKs turn local loopback off, so such a program's frames never reach our socket. The interface's
`tx_packets` counter does count them.
"""

import os
from pathlib import Path
from typing import Protocol

SYSFS_NET = Path("/sys/class/net")


class PacketCounter(Protocol):
    def read(self) -> int | None:
        """How many frames the interface has transmitted, or None if that is not known now."""

    def close(self) -> None: ...


class SysfsPacketCounter:
    """The kernel's counter. Its file is in memory, so reading it never waits."""

    def __init__(self, interface: str) -> None:
        self._path = SYSFS_NET / interface / "statistics" / "tx_packets"
        self._descriptor: int | None = None

    def read(self) -> int | None:
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_RDONLY)
            return int(os.pread(self._descriptor, 32, 0))
        except (OSError, ValueError):  # A replugged adapter has a new file.
            self.close()
            return None

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class OtherSenderDetector:
    """Compares the counter with what we have sent.

    Our frames are counted only when they leave the transmit queue, which can be much later or never. So a
    frame is somebody else's only if none of ours is still uncounted.
    """

    def __init__(self, counter: PacketCounter) -> None:
        self._counter, self._count = counter, counter.read()
        self._uncounted = 0
        self.seen_ns: int | None = None
        """When another program's frames were last counted."""

    @property
    def has_counter(self) -> bool:
        return self._count is not None

    def note_own_frame(self) -> None:
        self._uncounted += 1

    def poll(self, now_ns: int) -> None:
        before, self._count = self._count, self._counter.read()
        if before is None or self._count is None or self._count < before:  # The counter was reset.
            return
        transmitted = self._count - before
        if transmitted > self._uncounted:
            self.seen_ns = now_ns
        self._uncounted = max(0, self._uncounted - transmitted)
