"""Starts a graph's processes, watches them, and stops them all however the run ends."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path

from robot_stack.core.errors import RobotStackError
from robot_stack.core.files import free_mb
from robot_stack.core.parent_process import PARENT_VARIABLE
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.runtime.launch.events import PIPE_VARIABLE, RUN_OVER_SIGNAL, Failure, ProcessEvent
from robot_stack.runtime.launch.processes import Graph, Process

_POLL_S = 0.05
_STOP_TIMEOUT_S = 5.0
_LOG_TAIL_LINES = 15
_RESUME = "Finished episodes are safe; run the command again to resume."


class _Child:
    def __init__(self, process: Process, environment: dict[str, str], log_dir: Path) -> None:
        self.name, self.ends_run, self.is_optional = process.name, process.ends_run, process.is_optional
        self._is_secret = process.is_secret
        self.log = log_dir / f"{process.name}.log"
        self._unfinished = b""
        self._failure: Failure | None = None
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self.events = os.fdopen(reading, "rb", buffering=0)
        with os.fdopen(writing, "wb"), self.log.open("wb") as log:
            self.handle = subprocess.Popen(
                process.command,
                env={**environment, PARENT_VARIABLE: str(os.getpid()), PIPE_VARIABLE: str(writing)},
                cwd=log_dir,  # MuJoCo writes its warnings to a file there.
                stdin=None if process.ends_run else subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[writing],
                start_new_session=True,  # Ctrl-C reaches only us, and we pass it on once.
            )

    def read_progress(self) -> list[Progress]:
        """Reads the events that are waiting. It keeps a failure for `error`."""
        *lines, self._unfinished = (self._unfinished + (self.events.read() or b"")).split(b"\n")
        events = [ProcessEvent.model_validate_json(line) for line in lines]
        self._failure = next((each.failure for each in events if each.failure), self._failure)
        return [each.progress for each in events if each.progress]

    def error(self) -> RobotStackError:
        """Says why this process ended early."""
        failure = self._failure
        if failure and failure.kind != "error":
            return failure.as_error()
        if failure and (self.ends_run or not self._is_secret):  # A session words its errors blind.
            return RobotStackError(f"The node {self.name} stopped: {failure.message}\nIts log is {self.log}")
        who = "A policy's server" if self._is_secret and not self.ends_run else f"The node {self.name}"
        if free_mb(self.log.parent) < 1:
            return RobotStackError(
                f"{who} stopped, and the disk of {self.log.parent} is full. "
                "The saved episodes are safe; make room, and run the command again."
            )
        status = self.handle.returncode
        how = f"was ended by signal {-status}" if status < 0 else f"ended early with status {status}"
        if self._is_secret:
            return RobotStackError(
                f"{who} {how}. {_RESUME}\nThe logs in {self.log.parent} have the cause, but they name the "
                "policies, so they are not shown in a blind comparison."
            )
        tail = self.log.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
        return RobotStackError(f"{who} {how}. {_RESUME}\n" + "\n  ".join([f"Its log is {self.log}", *tail]))


class KeptConsole:
    """Takes a run's console over from `supervise`, so that its pages go on working after the run."""

    def __init__(self) -> None:
        self.children: list[_Child] = []

    def wait(self, listener: Listener) -> None:
        """Returns once no page is open. The console says so to `listener` if it stays."""
        for child in self.children:
            child.handle.send_signal(RUN_OVER_SIGNAL)
            while child.handle.poll() is None:
                time.sleep(_POLL_S)
                for progress in child.read_progress():
                    listener(progress)

    def close(self) -> None:
        _stop(self.children, ignore)


def supervise(graph: Graph, log_dir: Path, listener: Listener, kept: KeptConsole | None = None) -> None:
    """Returns when the session has done all of its work, and raises if any process ends before that."""
    log_dir = log_dir.absolute()
    log_dir.mkdir(parents=True, exist_ok=True)
    children: list[_Child] = []
    try:
        for process in graph.processes:
            children.append(_Child(process, graph.environment, log_dir))
        _watch(children, listener)
    finally:
        consoles = [child for child in children if child.is_optional]
        try:
            _stop([child for child in children if child not in consoles], listener)
        finally:  # The console goes last, so that it can show how the run ended.
            if kept:
                kept.children += consoles
            else:
                _stop(consoles, listener)


def _watch(children: list[_Child], listener: Listener) -> None:
    running, complete = sorted(children, key=lambda child: child.ends_run), False
    while True:
        select.select([child.events for child in running], [], [], _POLL_S)
        ended = [child for child in running if child.handle.poll() is not None]
        for progress in (each for child in running for each in child.read_progress()):
            complete = progress.done >= progress.total if progress.total else complete
            listener(progress)
        for child in ended:  # A device comes before the session, which may only have lost that device.
            running.remove(child)
            if child.is_optional:
                message = f"The {child.name} has stopped, and the run goes on without it; see {child.log}"
                listener(Progress(0, 0, message, is_record=True))
            elif not complete or (child.ends_run and child.handle.returncode != 0):
                raise child.error()
            elif child.ends_run:
                return


def _stop(children: list[_Child], listener: Listener) -> None:
    """Asks every process to stop, and kills those that do not, or all of them on a second Ctrl-C."""
    handles = [child.handle for child in children]
    try:
        for handle in reversed(handles):
            handle.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while time.monotonic() < deadline and any(handle.poll() is None for handle in handles):
            time.sleep(_POLL_S)
    finally:
        for handle in handles:
            handle.kill()
        for child in children:
            child.handle.wait(_STOP_TIMEOUT_S)
            with child.events:  # What became of the last episode is among the session's last events.
                for progress in child.read_progress():
                    if progress.is_record:
                        listener(progress)
