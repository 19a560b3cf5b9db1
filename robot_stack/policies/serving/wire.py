"""openpi's wire format: msgpack maps, in which a NumPy array is a map with binary keys."""

from collections.abc import Mapping
from typing import Any, TypeGuard

import msgpack
import numpy as np
from numpy.typing import NDArray

from robot_stack.datasets.manifest import Manifest, wire_key
from robot_stack.datasets.steps import Observation

MAX_MESSAGE_BYTES = 32 * 2**20

STATE_KEY = "observation/state"
PROMPT_KEY = "prompt"
ACTIONS_KEY = "actions"
MANIFEST_KEY = "robot_stack_manifest"
"""The key of the checkpoint's manifest in the handshake."""
RTC_KEY = "robot_stack_rtc"
"""True in the handshake of a server that does real-time chunking, and so reads `TAIL_KEY` and `DELAY_KEY`."""
TAIL_KEY = "robot_stack_tail"
DELAY_KEY = "robot_stack_delay_steps"
API_KEY_VARIABLE = "ROBOT_STACK_API_KEY"

_REFUSED_KINDS = "OVc"
"""Object, void and complex data, which openpi refuses too."""


class WireError(ValueError):
    """A message does not follow the protocol."""


def pack(message: Mapping[str, Any]) -> bytes:
    return bytes(msgpack.packb(message, default=_from_numpy))


def unpack(payload: bytes) -> dict[str, Any]:
    try:
        message = msgpack.unpackb(payload, object_hook=_to_numpy)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError, msgpack.UnpackException) as error:
        raise WireError(f"the message is not openpi's msgpack ({type(error).__name__}: {error})") from None
    if not isinstance(message, dict):
        raise WireError(f"the message is of type {type(message).__name__}, not a map")
    return message


def observation_to_request(observation: Observation) -> dict[str, Any]:
    request: dict[str, Any] = {
        **{wire_key(slot): image for slot, image in observation.images.items()},
        STATE_KEY: observation.state.astype(np.float32),
        PROMPT_KEY: observation.instruction,
    }
    if observation.tail is not None:
        request |= {TAIL_KEY: observation.tail.astype(np.float32), DELAY_KEY: observation.delay_steps}
    return request


def request_to_observation(request: Mapping[str, Any], manifest: Manifest) -> Observation:
    """Validates a client's request. Images that the manifest does not ask for are ignored."""
    for key in (*manifest.images, STATE_KEY, PROMPT_KEY):
        if key not in request:
            needed = f"{', '.join(manifest.images)}, {STATE_KEY} and {PROMPT_KEY}"
            raise WireError(f"the request has no {key!r}; send {needed}")
    images = {slot: request[wire_key(slot)] for slot in manifest.image_slots}
    for slot, image in images.items():
        if not (is_numbers(image) and image.dtype == np.uint8 and image.shape[2:] == (3,)):
            raise WireError(f"{wire_key(slot)} must be a uint8 RGB array of shape (height, width, 3)")
    state, prompt, columns = np.asarray(request[STATE_KEY]), request[PROMPT_KEY], len(manifest.joints)
    if state.shape != (columns,) or state.dtype.kind not in "fiu" or not np.isfinite(state).all():
        raise WireError(
            f"{STATE_KEY} must be {columns} finite numbers: joints in radians, grippers in metres"
        )
    if not isinstance(prompt, str):
        raise WireError(f"{PROMPT_KEY} must be text")
    tail, delay_steps = request.get(TAIL_KEY), request.get(DELAY_KEY, 0)
    if tail is not None and not (is_chunk(tail, columns) and np.isfinite(tail).all()):
        raise WireError(f"{TAIL_KEY} must be finite actions of shape (steps, {columns})")
    if not isinstance(delay_steps, int | np.integer) or delay_steps < 0:
        raise WireError(f"{DELAY_KEY} must be a count of steps")
    tail = None if tail is None else tail.astype(np.float64)
    return Observation(images, state.astype(np.float64), prompt, tail, int(delay_steps))


def is_chunk(value: object, columns: int) -> bool:
    return is_numbers(value) and value.shape[1:] == (columns,)


def is_numbers(value: object) -> TypeGuard[NDArray[Any]]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiu" and value.size > 0


def authorization(api_key: str) -> str:
    """The value of the Authorization header, as openpi's client writes it."""
    return f"Api-Key {api_key}"


def _from_numpy(value: object) -> dict[bytes, Any]:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in _REFUSED_KINDS:
        raise WireError(f"a value of type {getattr(value, 'dtype', type(value).__name__)} cannot be sent")
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": value.dtype.str}
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _to_numpy(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in entries and b"__npgeneric__" not in entries:
        return entries
    dtype = np.dtype(entries[b"dtype"])
    if dtype.kind in _REFUSED_KINDS:
        raise ValueError(f"dtype {dtype} is not allowed")
    if b"__npgeneric__" in entries:
        return dtype.type(entries[b"data"])
    return np.frombuffer(entries[b"data"], dtype).reshape(entries[b"shape"])
