"""The installer's output. A shell script stands in for the environment's Python, and so for pip."""

import os
import pty
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

CHATTER = 'echo "Collecting numpy"; echo "WARNING: retrying" >&2'


@pytest.fixture
def install(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    python = tmp_path / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)

    def install(pip, stderr=subprocess.PIPE):
        python.write_text(f"#!/bin/sh\n{CHATTER}\n{pip}\n")
        python.chmod(0o755)
        command = [sys.executable, "-S", tmp_path / "scripts" / "environment.py"]
        no_apt = {"PATH": str(tmp_path)}
        return subprocess.run(
            command, env=no_apt, stdout=subprocess.PIPE, stderr=stderr, text=True, timeout=60
        )

    return install


def test_pips_output_goes_to_the_log_alone(install, tmp_path):
    done, log = install(""), tmp_path / ".venv" / "install.log"
    assert (done.returncode, done.stdout) == (0, f"{tmp_path}/.venv/bin\n")
    assert all(line.startswith("robot-stack: ") for line in done.stderr.splitlines())
    assert str(log) in done.stderr
    assert "Collecting numpy\nWARNING: retrying" in log.read_text()
    assert install("exit 1").stderr == ""


def test_a_failure_shows_its_cause_and_the_log_and_is_tried_again(install, tmp_path):
    failed = install('case "$*" in *--editable*) echo "ERROR: No space left on device"; exit 1;; esac')
    assert (failed.returncode, failed.stdout, "Collecting" in failed.stderr) == (1, "", False)
    assert "ERROR: No space left on device" in failed.stderr
    assert failed.stderr.rstrip().endswith(str(tmp_path / ".venv" / "install.log"))
    assert "installed in" in install("").stderr


def test_a_terminal_shows_the_step_on_one_line(install):
    ours, theirs = pty.openpty()
    install('case "$*" in *--editable*) /bin/sleep 0.6;; esac', stderr=theirs)
    shown = os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    assert "Step 4 of 4" in shown
    assert all("robot-stack: " in line.rpartition("\x1b[K")[2] for line in shown.split("\r\n")[:-1])
