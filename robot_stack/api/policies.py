"""Serves or evaluates your own policy: a function, or an object with `openpi_client`'s interface."""

import copy
import inspect
import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Progress
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import ACTIONS_KEY, FORMAT_VERSION, Manifest, parse_manifest, read_manifest
from robot_stack.datasets.observations import Observation
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import load_rig
from robot_stack.policies.protocol import InvalidActionsError
from robot_stack.policies.serving import wire
from robot_stack.policies.serving.server import serving
from robot_stack.runtime.launch.planning import plan_console
from robot_stack.workflows import sessions


class _OpenpiPolicy(Protocol):
    def infer(self, observation: dict[str, Any], /) -> Any: ...


_UsersPolicy = _OpenpiPolicy | Callable[[dict[str, Any]], Any]
_UsersManifest = Mapping[str, Any] | str | os.PathLike[str]


class _Adapter:
    def __init__(self, policy: _UsersPolicy, manifest: _UsersManifest) -> None:
        infer = getattr(policy, "infer", policy)
        if _needs_instance(policy) or not callable(infer):
            raise InputError(
                f"The policy is {policy!r:.80}; give a function of one request, or an object with infer()."
            )
        reset = getattr(policy, "reset", None)
        self._infer, self._reset = infer, reset if _takes_no_arguments(reset) else None
        self.manifest = _manifest_of(manifest)

    def reset(self) -> None:
        if self._reset:
            self._reset()

    def infer(self, observation: Observation) -> Joints:
        request = wire.observation_to_request(replace(observation, tail=None), self.manifest)
        reply = self._infer(copy.deepcopy(request))  # The arrays of a received message are read-only.
        actions = wire.find(reply, self.manifest, ACTIONS_KEY) if isinstance(reply, Mapping) else reply
        chunk, columns = np.asarray(actions), len(self.manifest.joints)
        if not wire.is_chunk(chunk, columns):
            found = f"an array of shape {chunk.shape}" if wire.is_numbers(chunk) else f"{reply!r:.80}"
            raise InvalidActionsError(
                f"The policy returned {found}; return actions of shape (steps, {columns}), or a dict with "
                f"them under {wire.name_of(self.manifest, ACTIONS_KEY)!r}."
            )
        return chunk.astype(np.float64)


def serve(
    policy: _UsersPolicy,
    manifest: _UsersManifest,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    api_key: str | None = None,
) -> AbstractContextManager[str]:
    """Serves `policy` in the background during a `with` block, and yields its URL."""
    return serving(_Adapter(policy, manifest), host, port, api_key)


def evaluate(
    study: str | os.PathLike[str],
    name: str,
    policy: _UsersPolicy,
    manifest: _UsersManifest,
    *,
    rig: str | os.PathLike[str] = "sim",
) -> dict[str, Any]:
    """Runs the trials that `name` has not had yet, and gives its entry in `report.json`."""
    opened = Study.open(Path(study))
    rig_spec = load_rig(os.fspath(rig), opened.design.camera_names)
    console = plan_console(None, None, wanted=rig_spec.is_attended)
    listener = partial(_tell_operator, is_attended=rig_spec.is_attended)
    with serve(policy, manifest) as url:
        sessions.evaluate(opened, rig_spec, [f"{name}={url}"], listener=listener, console=console)
    entry: dict[str, Any] = Assessment.of_study(opened).as_json()["policies"][name]
    return entry


def _needs_instance(policy: object) -> bool:
    """Whether it is a class, and one whose `infer` cannot be called without an object."""
    infer = inspect.getattr_static(policy, "infer", None)
    return isinstance(policy, type) and not isinstance(infer, staticmethod | classmethod)


def _takes_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def _manifest_of(given: _UsersManifest) -> Manifest:
    if isinstance(given, str | os.PathLike):
        return read_manifest(Path(given))
    if not isinstance(given, Mapping):
        raise InputError(f"The manifest is {given!r:.80}; give a dict, or the path of a JSON file.")
    text = json.dumps({"format_version": FORMAT_VERSION, **given}, default=_plain)
    return parse_manifest(text, "The manifest")


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _tell_operator(progress: Progress, *, is_attended: bool) -> None:
    """An operator also gets the records, as the console's address is one."""
    if progress.needs_operator or (is_attended and progress.is_record):
        print(progress.message, file=sys.stderr, flush=True)
