"""Finds an OpenGL back end that works without a screen."""

import functools
import importlib
import os
import subprocess
import sys
from typing import Any

from robot_stack.core.errors import RobotStackError

_BACKENDS = ("egl", "osmesa")
_PROBE_TIMEOUT_S = 60
_PROBE = """
import mujoco
with mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 16, 16) as renderer:
    renderer.render()
"""


@functools.cache
def find_backend() -> str:
    """The back end in MUJOCO_GL, or else the first that renders.

    Each is tried in a process of its own, as a process can load only one, and a broken one may crash it.
    """
    if chosen := os.environ.get("MUJOCO_GL", "").strip().lower():
        if chosen not in _BACKENDS:
            raise RobotStackError(
                f"MUJOCO_GL={chosen} cannot render headless; unset it, or use egl or osmesa."
            )
        return chosen
    for backend in _BACKENDS:
        environment = {**os.environ, "MUJOCO_GL": backend, "PYOPENGL_PLATFORM": backend}
        try:
            command = [sys.executable, "-c", _PROBE]
            subprocess.run(
                command, env=environment, capture_output=True, timeout=_PROBE_TIMEOUT_S, check=True
            )
        except subprocess.SubprocessError:
            continue
        return backend
    raise RobotStackError(
        "The simulator cannot render, as neither EGL nor OSMesa works here; "
        "install one (on Debian and Ubuntu: sudo apt-get install libosmesa6)."
    )


def open_context() -> Any:
    """A new OpenGL context. MuJoCo draws into buffers of its own, so the context's size does not matter."""
    backend = find_backend()
    os.environ["PYOPENGL_PLATFORM"] = backend
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's worker threads slow down small images.
    return importlib.import_module(f"mujoco.{backend}").GLContext(16, 16)
