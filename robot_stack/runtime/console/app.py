"""Puts the console's server together."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.runtime.console import episodes, overview, trials
from robot_stack.runtime.console.auth import MAX_MESSAGE_BYTES, AuthMiddleware
from robot_stack.runtime.console.library import Library, NotFoundError
from robot_stack.runtime.console.listen import ListeningSocket
from robot_stack.runtime.console.relay import Relay


def serve(door: ListeningSocket, root: Path, run_id: str | None) -> None:
    """Until a signal comes. `run_id` names the session to show, if there is one."""
    server_of(door, root, run_id).run([door.listener])


def server_of(door: ListeningSocket, root: Path, run_id: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        AuthMiddleware(_app(root, run_id), door.token, door.port),
        log_level="warning",
        loop="asyncio",
        lifespan="on",
        proxy_headers=False,
        server_header=False,
        ws="websockets-sansio",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def _app(root: Path, run_id: str | None) -> FastAPI:
    relay = Relay(run_id)

    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(relay.follow())
        yield
        task.cancel()

    app = FastAPI(openapi_url=None, lifespan=following)
    app.state.library = Library(root)
    for routes in (overview.router, episodes.router, trials.router):
        app.include_router(routes, prefix="/_api")
    app.add_api_websocket_route("/_api/live", relay.attend)
    for kind in (RobotStackError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    mimetypes.add_type("text/javascript", ".js")  # Some systems map it to plain text.
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{first['loc'][-1]!a:.80}: {first['msg']}."}, 400)
    status = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 409
    return JSONResponse({"error": str(error)}, status)
