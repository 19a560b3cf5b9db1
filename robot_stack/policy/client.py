"""A policy behind openpi's protocol: our server, or a stock openpi one."""

import json
import time
from contextlib import ExitStack
from typing import Any

import numpy as np
from websockets.exceptions import ConnectionClosed, InvalidURI, WebSocketException
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.uri import parse_uri

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.types import Joints
from robot_stack.data.manifest import Manifest, parse_manifest
from robot_stack.data.steps import Observation
from robot_stack.policy import wire

REPLY_TIMEOUT_S = 20.0
_RETRY_S = 0.1


class NoManifestError(InputError):
    """A stock openpi server does not say what its policy expects."""


def check_url(url: str) -> str:
    try:
        parse_uri(url)
    except (InvalidURI, ValueError):
        raise InputError(f"{url!r:.80} is not a server's address; write it as ws://127.0.0.1:8000.") from None
    return url


class RemotePolicy:
    """`manifest` is for a server that sends none; `patience_s` is how long one may take to come up."""

    def __init__(
        self,
        url: str,
        manifest: Manifest | None = None,
        *,
        patience_s: float = 0.0,
        timeout_s: float = REPLY_TIMEOUT_S,
    ) -> None:
        self._url, self._timeout_s = check_url(url), timeout_s
        with ExitStack() as stack:
            self._connection = self._connect(stack, patience_s)
            self.manifest = self._choose_manifest(self._exchange(None).get(wire.MANIFEST_KEY), manifest)
            self._resources = stack.pop_all()

    def infer(self, observation: Observation) -> Joints:
        reply = self._exchange(wire.pack(wire.observation_to_request(observation)))
        actions = reply.get(wire.ACTIONS_KEY)
        if not (isinstance(actions, np.ndarray) and actions.dtype.kind in "fiu" and actions.size):
            raise self._failure("sent no array of actions; check its output transform")
        if actions.shape[1:] != (7,):
            raise self._failure(f"sent actions of shape {actions.shape}; its output must be (steps, 7)")
        if not np.isfinite(actions).all():
            raise self._failure("sent actions that are not finite; check its weights and statistics")
        return actions.astype(np.float64)

    def close(self) -> None:
        self._resources.close()

    def _connect(self, stack: ExitStack, patience_s: float) -> Connection:
        deadline = time.monotonic() + patience_s
        while True:
            try:
                opening = connect(
                    self._url,
                    proxy=None,
                    compression=None,
                    open_timeout=self._timeout_s,
                    close_timeout=1,
                    ping_interval=None,  # A stock server cannot answer pings while it infers.
                    max_size=wire.MAX_MESSAGE_BYTES,
                )
                return stack.enter_context(opening)
            except (OSError, WebSocketException) as error:
                if time.monotonic() >= deadline:
                    reason = getattr(error, "strerror", None) or error
                    raise self._failure(
                        f"does not answer ({reason}); start it with `robot-stack serve`"
                    ) from None
                time.sleep(_RETRY_S)

    def _choose_manifest(self, sent: object, given: Manifest | None) -> Manifest:
        if sent is None:
            if given is None:
                raise NoManifestError(
                    f"The server at {self._url} sends no manifest; give --manifest NAME=FILE."
                )
            return given
        manifest = parse_manifest(json.dumps(sent, default=str), f"The manifest from {self._url}")
        if given is not None and given.id != manifest.id:
            raise InputError(
                f"The server at {self._url} runs another checkpoint than --manifest says; drop it."
            )
        return manifest

    def _exchange(self, request: bytes | None) -> dict[str, Any]:
        try:
            if request is not None:
                self._connection.send(request)
            payload = self._connection.recv(self._timeout_s)
            if isinstance(payload, str):
                raise self._failure(f"reported an error: {payload.strip().rpartition(chr(10))[2]:.500}")
            return wire.unpack(payload)
        except TimeoutError:
            raise self._failure(f"did not answer within {self._timeout_s:g} s; check its log") from None
        except ConnectionClosed:
            raise self._failure("closed the connection; check its log, and start it again") from None
        except wire.WireError as error:
            raise self._failure(f"does not speak openpi's protocol: {error}") from None

    def _failure(self, what: str) -> RobotStackError:
        return RobotStackError(f"The policy server at {self._url} {what}.")
