"""Serves a policy over openpi's WebSocket protocol."""

import hmac
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.manifest import ACTIONS_KEY
from robot_stack.policies.protocol import Policy, offers_rtc
from robot_stack.policies.serving import wire

_LOG = logging.getLogger(__name__)
_STOP_TIMEOUT_S = 5


class _Connection(ServerConnection):
    recv_bufsize = 2**20  # A request with a few 224-pixel images then takes one read.


class _Handler:
    """Runs on a thread for each client, so a slow inference delays no handshake and no health check."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._inference_lock = threading.Lock()
        self._handshake = wire.pack(
            {
                wire.MANIFEST_KEY: policy.manifest.model_dump(mode="json"),
                wire.RTC_KEY: offers_rtc(policy),
                wire.RESET_KEY: True,
            }
        )
        self.connections: set[ServerConnection] = set()

    def __call__(self, connection: ServerConnection) -> None:
        self.connections.add(connection)
        try:
            self._serve(connection)
        except ConnectionClosed:
            pass
        except Exception as error:
            # The protocol's way to report any failure: a text frame, then code 1011.
            is_expected = isinstance(error, wire.WireError | RobotStackError)
            _LOG.error("A request failed: %s", error, exc_info=not is_expected)
            connection.send(f"{type(error).__name__}: {error}")
            connection.close(CloseCode.INTERNAL_ERROR, "The cause is in the frame before this one.")
        finally:
            self.connections.discard(connection)

    def _serve(self, connection: ServerConnection) -> None:
        connection.send(self._handshake)
        previous: dict[str, float] = {}
        for payload in connection:
            received = time.monotonic()
            if isinstance(payload, str):
                raise wire.WireError("the request is a text frame; send binary msgpack")
            request, manifest = wire.unpack(payload), self._policy.manifest
            observation = wire.request_to_observation(request, manifest)
            with self._inference_lock:
                started = time.monotonic()
                if request.get(wire.RESET_KEY) is True:
                    self._policy.reset()
                actions = self._policy.infer(observation)
            timing = {"infer_ms": (time.monotonic() - started) * 1000, **previous}
            reply = wire.nested({ACTIONS_KEY: actions.astype("<f4")}, manifest)
            connection.send(wire.pack(reply | {"server_timing": timing}))
            previous = {"prev_total_ms": (time.monotonic() - received) * 1000}


def _check_request(api_key: str | None, connection: ServerConnection, request: Request) -> Response | None:
    if request.path == "/healthz":
        return connection.respond(HTTPStatus.OK, "OK\n")
    given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
    if api_key and not hmac.compare_digest(given, wire.authorization(api_key).encode()):
        return connection.respond(HTTPStatus.UNAUTHORIZED, "This server needs its API key.\n")
    return None


@contextmanager
def serving(
    policy: Policy, host: str = "127.0.0.1", port: int = 0, api_key: str | None = None
) -> Iterator[str]:
    """Serves in the background during a `with` block, and yields the URL. Port 0 picks a free one."""
    handler = _Handler(policy)
    try:
        server = serve(
            handler,
            host,
            port,
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            origins=[None],  # Only browsers send an origin, so this keeps web pages out.
            compression=None,
            create_connection=_Connection,
            max_size=wire.MAX_MESSAGE_BYTES,
            close_timeout=1,
            process_request=partial(_check_request, api_key),
        )
    except OSError as error:
        raise RobotStackError(
            f"Cannot listen on {host}, port {port} ({error.strerror}); choose another --host or --port."
        ) from None
    listener = threading.Thread(target=server.serve_forever, daemon=True)
    listener.start()
    try:
        yield f"ws://{f'[{host}]' if ':' in host else host}:{server.socket.getsockname()[1]}"
    finally:
        for connection in list(handler.connections):
            connection.close(CloseCode.GOING_AWAY)
        server.shutdown()
        listener.join(_STOP_TIMEOUT_S)
