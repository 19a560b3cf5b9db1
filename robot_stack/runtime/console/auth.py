"""Checks the host, origin and token of every HTTP request and WebSocket before any route sees it."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_MESSAGE_BYTES = 1 << 18

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; object-src 'none'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str | None, port: int) -> None:
        self._app, self._token, self._cookie = app, token, f"robot_stack_{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        response = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        if response is not None and scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await (response or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """Returns a refusal or the log-in redirect, or None if the request may pass."""
        headers, host = request.headers, request.headers.get("host", "")
        # Guards against DNS rebinding, which the browser sees as a same-origin request.
        if self._token is None and not _is_loopback(host):
            return PlainTextResponse("Open the console as localhost or 127.0.0.1.", 403)
        is_page_load = request.scope["path"] == "/" and request.scope.get("method") in ("GET", "HEAD")
        is_foreign = headers.get("origin") not in (None, f"http://{host}", f"https://{host}") or (
            headers.get("sec-fetch-site") in ("cross-site", "same-site")
            and not (is_page_load and headers.get("sec-fetch-dest") == "document")
        )
        if is_foreign:
            return PlainTextResponse("The console answers only its own page.", 403)
        if self._token is not None:
            if is_page_load and self._is_token(request.query_params.get("token")):
                redirect = RedirectResponse("/", 303)
                redirect.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
                return redirect
            if not self._is_token(request.cookies.get(self._cookie)):
                return PlainTextResponse("Open the address that was printed, with its token.", 401)
        return _check_body(request) if request.scope.get("method") == "POST" else None

    def _is_token(self, text: str | None) -> bool:
        return bool(text and self._token and secrets.compare_digest(text.encode(), self._token.encode()))


def _check_body(request: HTTPConnection) -> Response | None:
    """Requires a small JSON body, as another site cannot send JSON without a CORS preflight."""
    length = request.headers.get("content-length", "")
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        return PlainTextResponse("Send JSON.", 415)
    if not length.isdecimal() or int(length) > MAX_MESSAGE_BYTES or "transfer-encoding" in request.headers:
        return PlainTextResponse(f"Send at most {MAX_MESSAGE_BYTES} bytes, with a Content-Length.", 413)
    return None


def _is_loopback(host: str) -> bool:
    """Whether a Host header names this machine. The port is ignored, as an SSH tunnel may change it."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ipaddress.ip_address(name).is_loopback)
    except ValueError:
        return False
