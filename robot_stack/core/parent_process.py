"""Stops a child process when the command that started it dies."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor

PARENT_VARIABLE = "_ROBOT_STACK_PARENT"
_POLL_S = 0.5


def stop_with_parent() -> None:
    """Interrupts this process if its launcher dies without stopping it, as after `kill -9`."""
    parent = os.environ.pop(PARENT_VARIABLE, None)

    def watch() -> None:
        while str(os.getppid()) == parent:
            time.sleep(_POLL_S)
        os.kill(os.getpid(), signal.SIGTERM)

    if parent is not None:
        threading.Thread(target=watch, daemon=True).start()


def worker_pool(workers: int) -> ProcessPoolExecutor:
    """A pool of single-core processes that ignore Ctrl-C, and stop when this process dies."""
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (os.getpid(),))


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ[PARENT_VARIABLE] = str(parent)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")  # Each worker is meant to have one core.
    stop_with_parent()
