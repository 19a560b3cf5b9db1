"""Starts a graph's processes, watches them, and stops them all however the run ends."""

import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from robot_stack.core.errors import ERROR_PREFIX, InputError, RobotStackError
from robot_stack.core.files import free_mb
from robot_stack.core.parent_process import PARENT_VARIABLE
from robot_stack.core.progress import Listener, Progress
from robot_stack.runtime.launch.processes import Graph, Process

_POLL_S = 0.05
_STOP_TIMEOUT_S = 5.0
_LOG_TAIL_LINES = 15


class _Child:
    def __init__(self, process: Process, environment: dict[str, str], log_dir: Path) -> None:
        self.name, self.ends_run, self.is_spare = process.name, process.ends_run, process.is_spare
        self._unfinished = b""
        self.log = log_dir / f"{process.name}.log"
        with self.log.open("wb") as log:
            self.handle = subprocess.Popen(
                process.command,
                env={**environment, PARENT_VARIABLE: str(os.getpid())},
                cwd=log_dir,  # MuJoCo writes its warnings to a file there.
                stdin=None if process.ends_run else subprocess.DEVNULL,
                stdout=subprocess.PIPE if process.ends_run or process.is_spare else log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only us, and we pass it on once.
            )

    def hear(self) -> list[Progress] | None:
        """Reads what is waiting. None once it has closed its output."""
        assert self.handle.stdout is not None
        received = os.read(self.handle.stdout.fileno(), 65536)
        *lines, self._unfinished = (self._unfinished + received).split(b"\n")
        return _parse(lines) if received else None

    def failure(self) -> RobotStackError:
        """Says why this process ended early."""
        status = self.handle.returncode
        lines = self.log.read_text(errors="replace").splitlines()
        reasons = [line.removeprefix(ERROR_PREFIX) for line in lines if line.startswith(ERROR_PREFIX)]
        if reasons and status == InputError.exit_status:
            return InputError(reasons[-1])
        if reasons:
            return RobotStackError(f"The node {self.name} stopped: {reasons[-1]}\nIts log is {self.log}")
        if free_mb(self.log.parent) < 1:  # Then it could not even log why.
            return RobotStackError(
                f"The node {self.name} stopped, and the disk of {self.log.parent} is full. "
                "The saved episodes are safe; make room, and run the command again."
            )
        how = f"was ended by signal {-status}" if status < 0 else f"ended early with status {status}"
        tail = "".join(f"\n  {line}" for line in lines[-_LOG_TAIL_LINES:])
        return RobotStackError(
            f"The node {self.name} {how}. Finished episodes are safe; run the command again to resume.\n"
            f"Its log is {self.log}{tail}"
        )


def supervise(graph: Graph, log_dir: Path, listener: Listener) -> None:
    """Returns when the session has done all of its work, and raises if any process ends before that."""
    log_dir = log_dir.absolute()
    log_dir.mkdir(parents=True, exist_ok=True)
    children: list[_Child] = []
    try:
        for process in graph.processes:
            children.append(_Child(process, graph.environment, log_dir))
        _watch(children, listener)
    finally:
        _stop([child.handle for child in children], listener)


def _watch(children: list[_Child], listener: Listener) -> None:
    session = next(child for child in children if child.ends_run)
    needed = [child for child in children if child is not session and not child.is_spare]
    speaking = {child.handle.stdout: child for child in children if child.handle.stdout}
    complete = False
    while True:
        for pipe in select.select(list(speaking), [], [], _POLL_S)[0]:
            if (news := speaking[pipe].hear()) is None and (child := speaking.pop(pipe)).is_spare:
                message = f"The {child.name} has stopped, and the run goes on without it; see {child.log}"
                listener(Progress(0, 0, message, is_record=True))
            for progress in news or ():
                complete = progress.done >= progress.total if progress.total else complete
                listener(progress)
        for child in needed:
            if child.handle.poll() is not None and not complete:
                raise child.failure()
        if session.handle.stdout not in speaking and (status := session.handle.poll()) is not None:
            if status == 0 and complete:
                return
            raise session.failure()


def _parse(lines: Iterable[bytes]) -> list[Progress]:
    """Libraries may print too, so only lines of JSON count."""
    return [Progress(**json.loads(line)) for line in lines if line.startswith(b'{"done":')]


def _stop(handles: list[subprocess.Popen[bytes]], listener: Listener) -> None:
    """Asks every process to stop, and kills those that do not, or all of them on a second Ctrl-C."""
    try:
        for handle in reversed(handles):
            handle.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while time.monotonic() < deadline and any(handle.poll() is None for handle in handles):
            time.sleep(_POLL_S)
    finally:
        for handle in handles:
            handle.kill()
        for handle in handles:
            handle.wait(_STOP_TIMEOUT_S)
        for pipe in (handle.stdout for handle in handles if handle.stdout):
            with pipe:  # What became of the last episode is among the session's last words.
                os.set_blocking(pipe.fileno(), False)
                for progress in _parse((pipe.read() or b"").split(b"\n")[:-1]):
                    if progress.is_record:
                        listener(progress)
