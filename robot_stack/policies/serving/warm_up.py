"""Makes a server's first, slow call before the arm depends on it, and says what the answer shows."""

import itertools
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import blank_observation
from robot_stack.policies.protocol import WARM_UP_TIMEOUT_S, NonFiniteActionsError
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.robot.models import FAMILY_LOWER, FAMILY_UPPER, PIPER

_REPORT_EVERY_S = 10.0
_SLACK_RAD = 0.1


def warm_up(
    policy: RemotePolicy, name: str, instruction: str, delay_s: float | None, listener: Listener
) -> None:
    """Raises if the answer has the wrong form or unit. `delay_s` is the simulator's inference delay."""
    manifest = policy.manifest
    try:
        with reporting_wait(f"Warming up {name}", listener):
            actions = policy.infer(blank_observation(manifest, PIPER.home, instruction), WARM_UP_TIMEOUT_S)
    except NonFiniteActionsError as error:
        caution = f"Caution: {error} Each trial in which {name!r} does so again is a failure."
        listener(Progress(0, 0, caution, needs_operator=True))
        return
    chunk = manifest.conventions.from_policy(actions)
    if _is_in_degrees(chunk[:, manifest.joints.arm]):
        raise InputError(
            f"The policy {name!r} gives joint angles that fit the arm only as degrees; set "
            'conventions.joint_unit to "deg" in its manifest.'
        )
    for caution in _cautions(f"The policy {name!r}", manifest, chunk, delay_s):
        listener(Progress(0, 0, f"Caution: {caution}", needs_operator=True))


@contextmanager
def reporting_wait(what: str, listener: Listener) -> Iterator[None]:
    """Tells the listener how long `what` has been going on, for as long as the `with` block runs."""
    over = threading.Event()

    def report() -> None:
        for count in itertools.count(1):
            if over.wait(_REPORT_EVERY_S):
                return
            message = f"{what}: {count * _REPORT_EVERY_S:.0f} s so far, of at most {WARM_UP_TIMEOUT_S:.0f} s."
            listener(Progress(0, 0, message, needs_operator=True))

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _is_in_degrees(angles: Joints) -> bool:
    """Whether, as radians, each step would turn a joint more than once round, while as degrees it fits."""
    lower, upper = FAMILY_LOWER[:6] - _SLACK_RAD, FAMILY_UPPER[:6] + _SLACK_RAD
    fits = (lower <= np.radians(angles)) & (np.radians(angles) <= upper)
    return bool(fits.all() and np.abs(angles).max(axis=1).min() > 2 * math.pi)


def _cautions(policy: str, manifest: Manifest, chunk: Joints, delay_s: float | None) -> Iterator[str]:
    """Signs of a wrong manifest in a chunk, which is in radians and metres."""
    joints = manifest.joints
    if (angle := np.abs(chunk[:, joints.arm]).max()) > 2 * math.pi:
        yield (f"{policy} asks for a joint angle of {angle:.0f} rad; check its statistics and its manifest.")
    if (width := np.abs(chunk[:, joints.grippers]).max()) > 0.3:
        yield (
            f"{policy} asks for a gripper width of {width:.2g} m. If it has another scale, set "
            "conventions.gripper_scale in its manifest."
        )
    if delay_s is not None and len(chunk) / manifest.rate_hz <= delay_s:
        yield (
            f"{policy} gives {len(chunk) / manifest.rate_hz:.2g} s of actions, which are over before they "
            f"arrive, so the arm will not move; give longer chunks, or set the rig's inference_delay_s below "
            f"{delay_s:g}."
        )
