"""Checks the operator's input devices, the control loop's priority, the disk and a policy server."""

import getpass
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from robot_stack.core.priority import REAL_TIME_PRIORITY, allows_real_time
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


def check_priority() -> Iterator[CheckResult]:
    if allows_real_time():
        yield ok("priority", "the arm's control loop runs at real-time priority")
        return
    user = getpass.getuser()
    limits = f"{user} - rtprio {REAL_TIME_PRIORITY}\\n{user} - memlock unlimited\\n"
    yield warning(
        "priority",
        "The arm's control loop may not run at real-time priority, so a busy machine can delay it; run "
        f"`printf '{limits}' | sudo tee /etc/security/limits.d/robot-stack.conf`, and log in again. "
        f"In Docker, add `--ulimit rtprio={REAL_TIME_PRIORITY} --ulimit memlock=-1`.",
    )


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
