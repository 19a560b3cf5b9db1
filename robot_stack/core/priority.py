"""Which of our processes the kernel runs first when the cores are busy."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

REAL_TIME_PRIORITY = 40
"""Below the 50 of the kernel's interrupt threads, which deliver the CAN frames."""

_BACKGROUND_NICENESS = 10
_LOCK_PAGES_ONCE_USED = 1 | 4  # MCL_CURRENT | MCL_ONFAULT


def allows_real_time() -> bool:
    """Tries it in a thread that ends at once, since limits, capabilities and containers all have a say."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_schedule_in_real_time).result(timeout=10)


def raise_to_real_time() -> bool:
    """Lets this thread preempt every ordinary one, and keeps it out of swap. False if that is not allowed."""
    ctypes.CDLL(None).mlockall(_LOCK_PAGES_ONCE_USED)
    return _schedule_in_real_time()


def lower_to_background() -> None:
    """Makes this process, and those that it starts, give way to all others."""
    os.nice(_BACKGROUND_NICENESS)
    if os.getsid(0) == os.getpid():  # Linux shares the CPU between sessions first, whatever their niceness.
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_BACKGROUND_NICENESS))


def _schedule_in_real_time() -> bool:
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(REAL_TIME_PRIORITY))
    except PermissionError:
        return False
    return True
