"""openpi's wire format: msgpack maps, in which a NumPy array is a map with binary keys."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, TypeGuard

import msgpack
import numpy as np
from numpy.typing import NDArray

from robot_stack.datasets.manifest import PROMPT_KEY, STATE_KEY, Manifest, wire_key
from robot_stack.datasets.observations import Observation

MAX_MESSAGE_BYTES = 32 * 2**20

MANIFEST_KEY = "robot_stack_manifest"
"""The key of the checkpoint's manifest in the handshake."""
RTC_KEY = "robot_stack_rtc"
"""True in the handshake of a server that does real-time chunking, and so reads `TAIL_KEY` and `DELAY_KEY`."""
RESET_KEY = "robot_stack_reset"
"""True in the handshake of a server that takes resets, and then in the first request of each trial."""
HISTORY_KEY = "robot_stack_history"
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


def observation_to_request(observation: Observation, manifest: Manifest) -> dict[str, Any]:
    """The request, with the manifest's own key names and image layout."""
    axes = (2, 0, 1) if manifest.conventions.image_layout == "chw" else (0, 1, 2)
    values = {
        **{wire_key(slot): image.transpose(axes) for slot, image in observation.images.items()},
        STATE_KEY: observation.state.astype(np.float32),
        PROMPT_KEY: observation.instruction,
    }
    request = nested(values, manifest)
    if observation.history:
        request[HISTORY_KEY] = [observation_to_request(each, manifest) for each in observation.history]
    if observation.tail is not None:
        request |= {TAIL_KEY: observation.tail.astype(np.float32), DELAY_KEY: observation.delay_steps}
    return request


def request_to_observation(request: Mapping[str, Any], manifest: Manifest) -> Observation:
    """Validates a client's request. Images that the manifest does not ask for are ignored."""
    history, columns = request.get(HISTORY_KEY, []), len(manifest.joints)
    if not isinstance(history, list) or len(history) >= manifest.history:
        raise WireError(f"{HISTORY_KEY} must be a list of at most {manifest.history - 1} earlier requests")
    tail, delay_steps = request.get(TAIL_KEY), request.get(DELAY_KEY, 0)
    if tail is not None and not (is_chunk(tail, columns) and np.isfinite(tail).all()):
        raise WireError(f"{TAIL_KEY} must be finite actions of shape (steps, {columns})")
    if not isinstance(delay_steps, int | np.integer) or delay_steps < 0:
        raise WireError(f"{DELAY_KEY} must be a count of steps")
    tail = None if tail is None else tail.astype(np.float64)
    earlier = tuple(_one_step(each, manifest) for each in history)
    return replace(_one_step(request, manifest), tail=tail, delay_steps=int(delay_steps), history=earlier)


def nested(values: Mapping[str, Any], manifest: Manifest) -> dict[str, Any]:
    """A message that holds each of the protocol's keys where the manifest puts it."""
    message: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = manifest.key_path(key)
        reduce(lambda parent, child: parent.setdefault(child, {}), parents, message)[name] = value
    return message


def find(message: object, manifest: Manifest, key: str) -> Any:
    """The value of one of the protocol's keys, from where the manifest puts it, or None."""
    for name in manifest.key_path(key):
        message = message.get(name) if isinstance(message, Mapping) else None
    return message


def name_of(manifest: Manifest, key: str) -> str:
    return ".".join(manifest.key_path(key))


def _one_step(request: object, manifest: Manifest) -> Observation:
    names = {key: name_of(manifest, key) for key in (*manifest.images, STATE_KEY, PROMPT_KEY)}
    values = {key: find(request, manifest, key) for key in names}
    for key in (key for key, value in values.items() if value is None):
        raise WireError(f"the request has no {names[key]!r}; send {', '.join(names.values())}")
    is_chw, images = manifest.conventions.image_layout == "chw", {}
    for slot in manifest.image_slots:
        image = values[wire_key(slot)]
        is_bytes = is_numbers(image) and image.dtype == np.uint8 and image.ndim == 3
        if not is_bytes or image.shape[0 if is_chw else 2] != 3:
            shape = "(3, height, width)" if is_chw else "(height, width, 3)"
            raise WireError(f"{names[wire_key(slot)]} must be a uint8 RGB array of shape {shape}")
        images[slot] = image.transpose(1, 2, 0) if is_chw else image
    state, prompt, columns = np.asarray(values[STATE_KEY]), values[PROMPT_KEY], len(manifest.joints)
    if state.shape != (columns,) or state.dtype.kind not in "fiu" or not np.isfinite(state).all():
        raise WireError(f"{names[STATE_KEY]} must be {columns} finite numbers, in the manifest's units")
    if not isinstance(prompt, str):
        raise WireError(f"{names[PROMPT_KEY]} must be text")
    return Observation(images, state.astype(np.float64), prompt)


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
    data = (
        np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    )  # Unlike tobytes(), this makes no copy.
    return {b"__ndarray__": True, b"data": data, b"dtype": value.dtype.str, b"shape": value.shape}


def _to_numpy(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in entries and b"__npgeneric__" not in entries:
        return entries
    dtype = np.dtype(entries[b"dtype"])
    if dtype.kind in _REFUSED_KINDS:
        raise ValueError(f"dtype {dtype} is not allowed")
    if b"__npgeneric__" in entries:
        return dtype.type(entries[b"data"])
    return np.frombuffer(entries[b"data"], dtype).reshape(entries[b"shape"])
