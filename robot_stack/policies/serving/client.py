"""The client of a policy server, which may be ours or a stock openpi one."""

import json
import os
import socket
import struct
import time
from contextlib import ExitStack
from http import HTTPStatus
from typing import Any

import numpy as np
from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.uri import parse_uri

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import Manifest, parse_manifest
from robot_stack.datasets.steps import Observation
from robot_stack.policies.serving import wire

REPLY_TIMEOUT_S = 20.0
_RECONNECT_S = 10.0
_RETRY_S = 0.1
_INTERFACE = {"rate_hz", "image_size", "images", "conventions"}


class NoManifestError(InputError):
    """The server sent no manifest, as a stock openpi server never does, and none was given."""


def check_url(url: str) -> str:
    try:
        parse_uri(url)
    except (InvalidURI, ValueError):
        raise InputError(f"{url!r:.80} is not a server's address; write it as ws://127.0.0.1:8000.") from None
    return url


class _ConnectionLostError(RobotStackError):
    """The connection broke, and may be made again."""


class RemotePolicy:
    """A policy on a server. `manifest` is for a server that sends none, and `patience_s` lets one start up.

    It reconnects after a lost connection, but only to the same checkpoint. Replies carry no id, so it drops
    the connection after a timeout. A late reply could otherwise be taken for the answer to the next request.
    """

    def __init__(
        self,
        url: str,
        manifest: Manifest | None = None,
        *,
        patience_s: float = 0.0,
        timeout_s: float = REPLY_TIMEOUT_S,
    ) -> None:
        self._url, self._timeout_s, self._given = check_url(url), timeout_s, manifest
        self._resources, self._closed = ExitStack(), False
        self._connection: Connection | None = None
        self.manifest, self.offers_rtc = self._open(patience_s)

    def reset(self) -> None:
        """Does nothing, because openpi's protocol has no message for a reset."""

    def infer(self, observation: Observation) -> Joints:
        request = wire.pack(wire.observation_to_request(observation))
        try:
            reply = self._exchange(request)
        except _ConnectionLostError:
            if self._closed:
                raise
            if self._open(min(self._timeout_s, _RECONNECT_S))[0] != self.manifest:
                self._drop()
                raise self._failure("came back with another checkpoint; serve the first one again") from None
            reply = self._exchange(request)
        actions, columns = reply.get(wire.ACTIONS_KEY), len(self.manifest.joints)
        if not wire.is_numbers(actions):
            raise self._failure("sent no array of actions; check its output transform")
        if not wire.is_chunk(actions, columns):
            raise self._failure(f"sent actions of shape {actions.shape}; they must be (steps, {columns})")
        if not np.isfinite(actions).all():
            raise self._failure("sent actions that are not finite; check its weights and statistics")
        return actions.astype(np.float64)

    def close(self) -> None:
        self._closed = True
        self._drop()

    def _drop(self) -> None:
        self._connection = None
        self._resources.close()

    def _open(self, patience_s: float) -> tuple[Manifest, bool]:
        self._connection = self._connect(patience_s)
        try:
            handshake = self._exchange(None)
            manifest = self._choose_manifest(handshake.get(wire.MANIFEST_KEY), self._given)
        except BaseException:
            self._drop()
            raise
        return manifest, handshake.get(wire.RTC_KEY) is True

    def _connect(self, patience_s: float) -> Connection:
        deadline, api_key = time.monotonic() + patience_s, os.environ.get(wire.API_KEY_VARIABLE)
        while True:
            try:
                opening = connect(
                    self._url,
                    proxy=None,
                    additional_headers={"Authorization": wire.authorization(api_key)} if api_key else None,
                    compression=None,
                    open_timeout=self._timeout_s,
                    close_timeout=1,
                    ping_interval=None,  # A stock server cannot answer pings while it infers.
                    max_size=wire.MAX_MESSAGE_BYTES,
                )
                connection = self._resources.enter_context(opening)
                # websockets has no timeout for sending, and a dead link would block that for ever.
                seconds, share = divmod(self._timeout_s, 1)
                limit = struct.pack("ll", int(seconds), int(share * 1e6))
                connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
                return connection
            except (OSError, WebSocketException) as error:
                if isinstance(error, InvalidStatus) and error.response.status_code == HTTPStatus.UNAUTHORIZED:
                    raise self._failure(f"needs its API key; set {wire.API_KEY_VARIABLE} to it") from None
                if time.monotonic() >= deadline or self._closed:
                    cause = getattr(error, "strerror", None) or error
                    fix = "start it with `robot-stack serve`"
                    raise self._failure(f"does not answer ({cause}); {fix}") from None
                time.sleep(_RETRY_S)

    def _choose_manifest(self, sent: object, given: Manifest | None) -> Manifest:
        server = f"The server at {self._url}"
        if sent is None:
            if given is None:
                raise NoManifestError(f"{server} sends no manifest; give --manifest NAME=FILE.")
            return given
        manifest = parse_manifest(json.dumps(sent, default=str), f"The manifest from {self._url}")
        if given and given.id != manifest.id:
            raise InputError(f"{server} runs another checkpoint than --manifest says; leave that flag out.")
        if given and given.model_dump(include=_INTERFACE) != manifest.model_dump(include=_INTERFACE):
            raise InputError(f"{server} has another rate, image or action layout; leave out --manifest.")
        return manifest

    def _exchange(self, request: bytes | None) -> dict[str, Any]:
        lost = _ConnectionLostError(f"The policy server at {self._url} closed the connection; check its log.")
        if (connection := self._connection) is None:
            raise lost
        try:
            if request is not None:
                connection.send(request)
            payload = connection.recv(self._timeout_s)
            if isinstance(payload, str):
                self._drop()
                raise self._failure(f"reported an error: {payload.strip().rpartition(chr(10))[2]:.500}")
            return wire.unpack(payload)
        except TimeoutError:
            self._drop()
            raise self._failure(f"did not answer within {self._timeout_s:g} s; check its log") from None
        except ConnectionClosed:
            self._drop()
            raise lost from None
        except wire.WireError as error:
            raise self._failure(f"does not speak openpi's protocol: {error}") from None

    def _failure(self, what: str) -> RobotStackError:
        return RobotStackError(f"The policy server at {self._url} {what}.")
