"""Checks the operator's input devices, the free disk space and a policy server."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from robot_stack.datasets.observations import blank_observation
from robot_stack.policies.protocol import WARM_UP_TIMEOUT_S
from robot_stack.policies.serving.client import NoManifestError, RemotePolicy
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.models import PIPER
from robot_stack.runtime.launch.devices import open_inputs
from robot_stack.workflows.doctor.results import CheckResult, failed, ok, warning

_FAIL_BELOW_GB, _WARN_BELOW_GB = 1, 10


def check_inputs(context: DeviceContext) -> Iterator[CheckResult]:
    for device in open_inputs(context, None, keyboard=False, teleop=True):
        yield ok(type(device).__name__.lower(), getattr(device, "name", ""))


def check_disk(folder: Path) -> Iterator[CheckResult]:
    free_gb = shutil.disk_usage(folder).free / 1e9
    message = f"{free_gb:.1f} GB free in {folder}"
    if free_gb >= _WARN_BELOW_GB:
        yield ok("disk", message)
    else:
        result = failed if free_gb < _FAIL_BELOW_GB else warning
        yield result("disk", f"{message}, and two cameras fill about 10 GB an hour; make room.")


def check_policy(url: str) -> Iterator[CheckResult]:
    """Times the inference of one action chunk, which is never sent to the arm."""
    try:
        policy = RemotePolicy(url)
    except NoManifestError as error:
        yield warning("policy server", str(error))
        return
    with closing(policy):
        manifest = policy.manifest
        manifest.conventions.check(f"The policy at {url}")
        observation = blank_observation(manifest, PIPER.home, "hold still")
        policy.infer(observation, WARM_UP_TIMEOUT_S)
        started = time.monotonic()
        chunk_s = len(policy.infer(observation)) / manifest.rate_hz
        took_s = time.monotonic() - started
    message = f"{url} gives {chunk_s:.1f} s of actions in {took_s * 1000:.0f} ms"
    if 2 * took_s > chunk_s:
        yield warning(
            "policy server", f"{message}, so the arm will pause; use a faster machine or longer chunks."
        )
    else:
        yield ok("policy server", message)
