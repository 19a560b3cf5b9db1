"""Asks the `robot-stack` command which processes to start, for `ros2 launch` and `ros2 run`.

Those may run on the system's Python, without our dependencies. So this module imports none of them, and
the command names its own interpreter in each process.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

PARENT_VARIABLE = "_ROBOT_STACK_PARENT"
"""A node stops when the process with this id is no longer its parent."""

_PLANNING_TIMEOUT_S = 1800
"""The checkout's script installs everything on its first use."""


def ask_for_graph(kind: str, values: dict[str, str]) -> dict[str, Any]:
    environment = dict(os.environ)
    if environment.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None):
        environment.pop("LD_LIBRARY_PATH", None)  # Another environment finds its own libraries.
    command = [*_find_command(), "_graph", kind, json.dumps(values)]
    answer = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=_PLANNING_TIMEOUT_S)
    if answer.returncode != 0:
        raise RuntimeError("robot-stack refused to start this; see above.")
    graph: dict[str, Any] = json.loads(answer.stdout)
    return graph


def _find_command() -> list[str]:
    if importlib.util.find_spec("robot_stack") and importlib.util.find_spec("typer"):
        return [sys.executable, "-m", "robot_stack"]
    if installed := shutil.which("robot-stack"):
        return [installed]
    for folder in Path(__file__).resolve().parents:  # colcon installs inside the checkout by default.
        if (script := folder / "scripts" / "robot-stack").is_file():
            return [str(script)]
    raise RuntimeError("Cannot find the robot-stack command; put it, or the checkout's scripts/, on PATH.")
