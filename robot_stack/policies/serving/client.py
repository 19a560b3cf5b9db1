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
from websockets.exceptions import (
    ConnectionClosed,
    InvalidHandshake,
    InvalidStatus,
    InvalidURI,
    WebSocketException,
)
from websockets.frames import CloseCode
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.uri import parse_uri

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import ACTIONS_KEY, Manifest, parse_manifest
from robot_stack.datasets.observations import Observation
from robot_stack.policies.protocol import InvalidActionsError, NonFiniteActionsError
from robot_stack.policies.serving import wire

REPLY_TIMEOUT_S = 20.0
_RECONNECT_S = 10.0
_RETRY_S = 0.1
_INTERFACE = {"rate_hz", "image_size", "images", "keys", "history", "conventions"}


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
        self._open_timeout_s = min(timeout_s, REPLY_TIMEOUT_S)
        self._resources, self._closed = ExitStack(), False
        self._connection: Connection | None = None
        self.manifest, handshake = self._open(patience_s)
        self.offers_rtc = handshake.get(wire.RTC_KEY) is True
        self._takes_resets, self._is_reset = handshake.get(wire.RESET_KEY) is True, False

    def reset(self) -> None:
        """Marks the next request, as openpi's protocol has no message for a reset.

        Only a server that announces resets gets the mark, so a stock one sees nothing new.
        """
        self._is_reset = self._takes_resets

    def infer(self, observation: Observation, timeout_s: float | None = None) -> Joints:
        request = wire.observation_to_request(observation, self.manifest)
        payload = wire.pack(request | {wire.RESET_KEY: True} if self._is_reset else request)
        try:
            reply = self._exchange(payload, timeout_s)
        except _ConnectionLostError:
            if self._closed:
                raise
            if self._open(min(self._timeout_s, _RECONNECT_S))[0] != self.manifest:
                self._drop()
                raise self._failure("came back with another checkpoint; serve the first one again") from None
            reply = self._exchange(payload, timeout_s)
        self._is_reset = False
        actions, columns = wire.find(reply, self.manifest, ACTIONS_KEY), len(self.manifest.joints)
        if not wire.is_numbers(actions):
            raise self._failure(
                f"sent no array of actions under {wire.name_of(self.manifest, ACTIONS_KEY)!r}; check its "
                "output transform, or name the key under `keys` in its manifest",
                InvalidActionsError,
            )
        if not wire.is_chunk(actions, columns):
            raise self._failure(
                f"sent actions of shape {actions.shape}; they must be (steps, {columns})", InvalidActionsError
            )
        if not np.isfinite(actions).all():
            raise self._failure(
                "sent actions that are not finite; check its weights and statistics", NonFiniteActionsError
            )
        return actions.astype(np.float64)

    def close(self) -> None:
        self._closed = True
        self._drop()

    def _drop(self) -> None:
        self._connection = None
        self._resources.close()

    def _open(self, patience_s: float) -> tuple[Manifest, dict[str, Any]]:
        self._connection = self._connect(patience_s)
        try:
            handshake = self._exchange(None, self._open_timeout_s)
            manifest = self._choose_manifest(handshake.get(wire.MANIFEST_KEY), self._given)
        except BaseException:
            self._drop()
            raise
        return manifest, handshake

    def _connect(self, patience_s: float) -> Connection:
        deadline, api_key = time.monotonic() + patience_s, os.environ.get(wire.API_KEY_VARIABLE)
        while True:
            try:
                opening = connect(
                    self._url,
                    proxy=None,
                    additional_headers={"Authorization": wire.authorization(api_key)} if api_key else None,
                    compression=None,
                    open_timeout=self._open_timeout_s,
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
                    raise self._unreachable(error) from None
                time.sleep(_RETRY_S)

    def _unreachable(self, error: OSError | WebSocketException) -> RobotStackError:
        if isinstance(error, TimeoutError):
            return self._failure(
                f"did not greet us within {self._open_timeout_s:g} s; it may be busy with another client, or "
                "another program may have that port"
            )
        # A tunnel with nothing at its far end accepts the connection, and closes it without a word.
        if isinstance(error, InvalidHandshake) and not isinstance(error.__cause__, EOFError | OSError):
            return RobotStackError(
                f"Something answers at {self._url}, but is no policy server ({error!s:.120}); check which "
                "program has that port, or serve the policy on another one."
            )
        cause = getattr(error, "strerror", None) or error
        return self._failure(f"does not answer ({cause}); start it with `robot-stack serve`")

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

    def _exchange(self, request: bytes | None, timeout_s: float | None = None) -> dict[str, Any]:
        lost = _ConnectionLostError(f"The policy server at {self._url} closed the connection; check its log.")
        timeout_s = timeout_s or self._timeout_s
        if (connection := self._connection) is None:
            raise lost
        try:
            if request is not None:
                connection.send(request)
            payload = connection.recv(timeout_s)
            if isinstance(payload, str):
                self._drop()
                cause = payload.strip().rpartition("\n")[2]
                kind = (
                    InvalidActionsError if cause.startswith(InvalidActionsError.__name__) else RobotStackError
                )
                raise self._failure(f"reported an error: {cause:.500}", kind)
            return wire.unpack(payload)
        except TimeoutError:
            self._drop()
            raise self._failure(f"did not answer within {timeout_s:g} s; check its log") from None
        except ConnectionClosed as error:
            self._drop()
            if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
                raise self._too_big(by_us=not error.rcvd_then_sent) from None
            raise lost from None
        except wire.WireError as error:
            raise self._failure(f"does not speak openpi's protocol: {error}") from None

    def _too_big(self, *, by_us: bool) -> RobotStackError:
        if by_us:
            limit = f"{wire.MAX_MESSAGE_BYTES // 2**20} MB"
            return self._failure(f"sent a reply over the limit of {limit}; make it return only the actions")
        return self._failure("refused a request as too large; lower image_size or history in its manifest")

    def _failure(self, what: str, kind: type[RobotStackError] = RobotStackError) -> RobotStackError:
        return kind(f"The policy server at {self._url} {what}.")
