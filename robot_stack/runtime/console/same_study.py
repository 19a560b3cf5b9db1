"""Refuses the requests of a tab that was opened on another study, served earlier on the same port."""

import hashlib
import os
from pathlib import Path

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

_OTHER_STUDY = "The console now serves another study than this tab shows; reload the page to switch to it."
_POLICY_VIOLATION = 1008


class SameStudyMiddleware:
    """Gives the page the study's key as a script, and checks the `study` parameter that the page adds."""

    def __init__(self, app: ASGIApp, root: Path) -> None:
        self._app, self._key = app, hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._app if scope["type"] == "lifespan" else self._handler(HTTPConnection(scope))
        await handler(scope, receive, send)

    def _handler(self, request: HTTPConnection) -> ASGIApp:
        is_http = request.scope["type"] == "http"
        if request.query_params.get("study", self._key) != self._key:
            return JSONResponse({"error": _OTHER_STUDY}, 409) if is_http else _refuse_socket
        if is_http and request.scope["path"] == "/_api/study.js":
            return Response(f'export const STUDY = "{self._key}";', media_type="text/javascript")
        return self._app


async def _refuse_socket(scope: Scope, receive: Receive, send: Send) -> None:
    """Accepts before it closes, as a browser tells the page nothing about a refused handshake."""
    websocket = WebSocket(scope, receive, send)
    await websocket.accept()
    await websocket.close(_POLICY_VIOLATION, _OTHER_STUDY)
