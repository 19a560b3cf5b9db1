"""Serves or evaluates, from Python, any object that has `openpi_client`'s policy interface."""

import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Progress
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import read_manifest
from robot_stack.datasets.steps import Observation
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import load_rig
from robot_stack.policies.serving import wire
from robot_stack.policies.serving.server import serving
from robot_stack.runtime.launch.planning import plan_console
from robot_stack.workflows import sessions


class _OpenpiPolicy(Protocol):
    def infer(self, observation: dict[str, Any], /) -> Mapping[str, Any]: ...


class _Adapter:
    def __init__(self, policy: _OpenpiPolicy, manifest: Path) -> None:
        self._policy, self.manifest = policy, read_manifest(manifest)

    def reset(self) -> None:
        if reset := getattr(self._policy, "reset", None):
            reset()

    def infer(self, observation: Observation) -> Joints:
        images = {slot: image.copy() for slot, image in observation.images.items()}
        plain = Observation(images, observation.state, observation.instruction)
        reply = self._policy.infer(wire.observation_to_request(plain))
        if not isinstance(reply, Mapping) or wire.ACTIONS_KEY not in reply:
            raise RobotStackError(f"The policy's infer() must return a dict with {wire.ACTIONS_KEY!r}.")
        return np.asarray(reply[wire.ACTIONS_KEY], np.float64)


def serve(
    policy: _OpenpiPolicy,
    manifest: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    api_key: str | None = None,
) -> AbstractContextManager[str]:
    """Serves `policy` in the background during a `with` block, and yields its URL."""
    return serving(_Adapter(policy, Path(manifest)), host, port, api_key)


def evaluate(
    study: str | os.PathLike[str],
    name: str,
    policy: _OpenpiPolicy,
    manifest: str | os.PathLike[str],
    *,
    rig: str = "sim",
) -> dict[str, Any]:
    """Runs the trials that `name` has not had yet, and gives its entry in `report.json`."""
    opened = Study.open(Path(study))
    rig_spec = load_rig(rig, opened.design.camera_names)
    console = plan_console(None, None, wanted=rig_spec.is_attended)
    listener = partial(_tell_operator, is_attended=rig_spec.is_attended)
    with serve(policy, manifest) as url:
        sessions.evaluate(opened, rig_spec, [f"{name}={url}"], listener=listener, console=console)
    entry: dict[str, Any] = Assessment.of_study(opened).as_json()["policies"][name]
    return entry


def _tell_operator(progress: Progress, *, is_attended: bool) -> None:
    """An operator also gets the records, as the console's address is one."""
    if progress.needs_operator or (is_attended and progress.is_record):
        print(progress.message, file=sys.stderr, flush=True)
