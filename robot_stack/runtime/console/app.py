"""Builds the console's web server from its routes, its WebSocket and its static files."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import cast

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from robot_stack.core.errors import InputError, RobotStackError, describe
from robot_stack.runtime.console import episodes, messages, overview, scoring, trials
from robot_stack.runtime.console.auth import MAX_MESSAGE_BYTES, AuthMiddleware
from robot_stack.runtime.console.listen import ListeningSocket
from robot_stack.runtime.console.relay import Relay
from robot_stack.runtime.console.same_study import SameStudyMiddleware
from robot_stack.runtime.console.study_access import NotFoundError, StudyAccess


def serve(listening: ListeningSocket, root: Path, run_id: str | None) -> None:
    """Serves the study in `root` until a signal arrives. `run_id` names the live session, if any."""
    make_server(listening, root, run_id).run([listening.listener])


def make_server(listening: ListeningSocket, root: Path, run_id: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        AuthMiddleware(_app(root, run_id), listening.token, listening.port),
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
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(relay.follow_session())
        yield
        task.cancel()

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.state.access = StudyAccess(root)
    app.add_middleware(SameStudyMiddleware, root)
    for routes in (overview.router, episodes.router, trials.router, scoring.router):
        app.include_router(routes, prefix="/_api")
    app.add_api_websocket_route("/_api/live", relay.serve_tab)
    for kind in (RobotStackError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _error_response)
    mimetypes.add_type("text/javascript", ".js")  # Some systems map it to plain text.
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


def _error_response(request: Request, error: Exception) -> JSONResponse:
    if not isinstance(error, RobotStackError | OSError):
        problem = cast(RequestValidationError, error).errors()[0]
        return JSONResponse({"error": messages.invalid_request(problem)}, 400)
    status = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 409
    return JSONResponse({"error": messages.without_flags(describe(error))}, status)
