"""Starts real commands, and watches them and their children."""

import os
import pty
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import psutil

COMMAND = (sys.executable, "-m", "robot_stack")
TIMEOUT_S = 240


def run(*command, timeout_s=TIMEOUT_S, **options):
    """Runs a command that must succeed, and gives its standard output."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout_s, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wait_for(condition, timeout_s=TIMEOUT_S):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.05)
    return value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Background:
    def __init__(self, handle, log):
        self.handle, self._log = handle, log
        self.seen = set()

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def until(self, condition):
        def check():
            value = condition()
            assert value or self.handle.poll() is None, self.output
            return value

        return wait_for(check)

    def says(self, pattern):
        return self.until(lambda: re.search(pattern, self.output))

    def children(self):
        found = psutil.Process(self.handle.pid).children(recursive=True)
        self.seen.update(found)
        return found

    def node(self, name):
        return next(child for child in self.children() if name in child.cmdline())

    def wait(self):
        return self.handle.wait(TIMEOUT_S)


def _terminal(log):
    """Opens a pseudo-terminal, and copies what it shows to `log` for as long as a process has it open."""
    ours, theirs = pty.openpty()

    def copy():
        with os.fdopen(ours, "rb", 0) as screen, log.open("wb", 0) as file, suppress(OSError):
            while shown := screen.read(4096):
                file.write(shown.replace(b"\r", b""))

    threading.Thread(target=copy, daemon=True).start()
    return os.fdopen(theirs, "wb")


@contextmanager
def background(folder, *command, at_terminal=False, **options):
    """Whatever the test does, nothing that the command started outlives it."""
    log = folder / f"output-{time.monotonic_ns()}.txt"
    log.touch()
    with _terminal(log) if at_terminal else log.open("w") as sink:
        options |= {"stdin": sink} if at_terminal else {}
        handle = subprocess.Popen(
            list(map(str, command)), stdout=sink, stderr=sink, start_new_session=True, **options
        )
    job = Background(handle, log)
    try:
        yield job
    finally:
        if handle.poll() is None:
            job.children()
            handle.terminate()
            with suppress(subprocess.TimeoutExpired):
                handle.wait(10)
        handle.kill()
        for child in job.seen:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        handle.wait(10)


@contextmanager
def busy_cores():
    spin = f"import time\nend = time.monotonic() + {TIMEOUT_S}\nwhile time.monotonic() < end: pass"
    burners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(psutil.cpu_count())]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.wait(10)
