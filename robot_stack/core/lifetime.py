"""Ties a child process to the command that started it."""

import os
import signal
import threading
import time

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
