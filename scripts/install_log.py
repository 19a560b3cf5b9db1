"""Runs the installer's commands quietly. Their output goes to a file, and a terminal shows one line."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

TIMEOUT_S = 3600
_REDRAW_S = 0.25
_CAUSE_LINES = 12
_ERROR = re.compile(r"\s*(error\b|E: )", re.IGNORECASE)
_CLEAR_LINE = "\r\x1b[K"


def say(message: str) -> None:
    """Standard output is kept clear for the command's own."""
    print(f"{_CLEAR_LINE * sys.stderr.isatty()}robot-stack: {message}", file=sys.stderr, flush=True)


class InstallLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.step = "starting"
        """What the progress line says."""
        self._started = time.monotonic()
        self._failed_output = ""
        path.write_text("")

    def succeeds(self, *command: str | Path) -> bool:
        with self.path.open("a", encoding="utf-8", errors="replace") as log:
            print("$", shlex.join(map(str, command)), file=log, flush=True)
            start = log.tell()
            try:
                ended = subprocess.run(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=TIMEOUT_S
                )
                if ended.returncode == 0:
                    return True
            except (OSError, subprocess.TimeoutExpired) as error:
                print(f"error: {error}", file=log)
        self._failed_output = self.path.read_bytes()[start:].decode(errors="replace")
        return False

    def fail(self, problem: str) -> NoReturn:
        """Exits with the end of the last failed command's output, from its first error on."""
        lines = [line for line in self._failed_output.splitlines() if line.strip()][-_CAUSE_LINES:]
        first = next((number for number, line in enumerate(lines) if _ERROR.match(line)), 0)
        cause = "".join(f"  {line}\n" for line in lines[first:])
        sys.exit(f"robot-stack: {problem}:\n{cause}Fix that, and run this again. The log is {self.path}")

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        """Redraws the progress line during the block, if there is a terminal."""
        over = threading.Event()

        def redraw() -> None:
            while sys.stderr.isatty() and not over.wait(_REDRAW_S):
                columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                line = f"[{self.elapsed()}] {self.step}"[: columns - 1]
                print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

        thread = threading.Thread(target=redraw, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join(1)
            print(_CLEAR_LINE * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)

    def elapsed(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._started), 60)
        return f"{minutes}:{seconds:02}"
