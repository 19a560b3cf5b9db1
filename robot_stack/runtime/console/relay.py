"""Passes a session's status and images to the open tabs, and one tab's commands back."""

import asyncio
import json
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgpack
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import Field

from robot_stack.core.records import Record
from robot_stack.runtime.console.spots import outlines
from robot_stack.runtime.operator.console_socket import ConsoleCommand, address_of, is_same_user
from robot_stack.runtime.operator.ending import unexplained_ending
from robot_stack.runtime.operator.status import ConsoleStatus, Prompt, RigSummary

MAX_TABS = 16

_RETRY_S = 0.2
_HEARTBEAT_S = 0.5
_RELOAD_S = 1.5
"""How long a tab that had control may take to come back, before the only other tab gets it."""
_SEND_TIMEOUT_S = 10
_SILENCE_TIMEOUT_S = 120


class _TabMessage(Record):
    """A WebSocket message from a browser tab."""

    ready: bool = False
    """The tab has drawn the last update. The next is sent only then, so that none queue up."""
    watching: bool = False
    claim: bool = False
    command: ConsoleCommand | None = None
    tab: str | None = Field(default=None, max_length=64)
    """The tab's id, sent in its first message. A reconnection keeps it, but a copy of the tab does not."""


@dataclass(eq=False)
class _Tab:
    socket: WebSocket
    name: str = ""
    is_watching: bool = False
    is_ready: asyncio.Event = field(default_factory=asyncio.Event)
    has_update: asyncio.Event = field(default_factory=asyncio.Event)
    sent_images: dict[str, bytes] = field(default_factory=dict)


class Relay:
    """Connects tabs to the session.

    The first tab has control until it closes or another claims control, and a tab that is left alone gets it.
    Any tab may stop the arm.
    """

    def __init__(self, run_id: str | None) -> None:
        self._run_id = run_id
        self._session: asyncio.StreamWriter | None = None
        self._tabs: set[_Tab] = set()
        self._in_control: _Tab | None = None
        self._handed_s = 0.0
        """When control last changed hands."""
        self._state: dict[str, Any] = {"run": run_id}
        self._status: ConsoleStatus | None = None
        self._images: dict[str, bytes] = {}
        self._last_report: ConsoleCommand | None = None

    async def follow_session(self) -> None:
        """Reads the session's socket, and reconnects, for as long as the console runs."""
        while self._run_id is not None:
            with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
                connection.setblocking(False)
                connection.connect(address_of(self._run_id))
                if is_same_user(connection):
                    await self._read_session(connection)
            await asyncio.sleep(_RETRY_S)

    async def serve_tab(self, websocket: WebSocket) -> None:
        if len(self._tabs) >= MAX_TABS:
            await websocket.close()
            return
        await websocket.accept()
        self._tabs.add(tab := _Tab(websocket))
        tasks = [asyncio.create_task(work(tab)) for work in (self._read_tab, self._write_tab)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            self._tabs.discard(tab)
            if tab is self._in_control:
                self._give_control(None)
            self._report_tabs()

    async def _read_session(self, connection: socket.socket) -> None:
        reader, self._session = await asyncio.open_unix_connection(sock=connection)
        unpacker, self._last_report = msgpack.Unpacker(), None
        try:
            self._report_tabs()
            while received := await reader.read(1 << 20):
                unpacker.feed(received)
                for update in unpacker:
                    self._store_update(update)
        finally:
            self._session.close()
            self._session = None
            self._store_ending()

    def _store_update(self, update: dict[str, Any]) -> None:
        setup = RigSummary.model_validate_json(update["setup"])
        self._status = status = ConsoleStatus.model_validate_json(update["status"])
        scene, cameras = status.session.scene, setup.calibration.items()
        self._state |= {
            "setup": setup.model_dump(mode="json", exclude={"calibration"}),
            "status": status.model_dump(mode="json"),
            "spots": {name: outlines(scene, each, setup.table_height_m) for name, each in cameras if scene},
        }
        self._images |= update["images"]
        self._wake_tabs()

    def _store_ending(self) -> None:
        """Tells the tabs that the session has gone. One that was killed could not send its own ending."""
        if self._status is not None:
            ending = self._status.ending or unexplained_ending(self._status.session)
            last = {"ending": ending, "prompt": Prompt(stage="done")}
            self._state["status"] = self._status.model_copy(update=last).model_dump(mode="json")
            self._wake_tabs()

    def _wake_tabs(self) -> None:
        for tab in self._tabs:
            tab.has_update.set()

    async def _read_tab(self, tab: _Tab) -> None:
        with suppress(WebSocketDisconnect, ValueError, KeyError, asyncio.TimeoutError):
            while True:
                text = await asyncio.wait_for(tab.socket.receive_text(), _SILENCE_TIMEOUT_S)
                self._handle(tab, _TabMessage.model_validate_json(text))

    def _handle(self, tab: _Tab, message: _TabMessage) -> None:
        if message.tab is not None:
            tab.name = message.tab
        may_take_control = self._in_control is None or self._in_control.name == tab.name
        if message.claim or (message.tab is not None and may_take_control):
            self._give_control(tab)
        if message.ready:
            tab.is_watching = message.watching
            tab.is_ready.set()
            self._report_tabs()
        if message.command is not None and tab is self._in_control:
            self._send_command(message.command.model_copy(update={"wants_images": None, "has_tabs": None}))
        elif message.command is not None and message.command.key == "stop":
            self._send_command(ConsoleCommand(key="stop"))

    async def _write_tab(self, tab: _Tab) -> None:
        with suppress(WebSocketDisconnect, RuntimeError, asyncio.TimeoutError):
            while True:
                await asyncio.wait_for(tab.is_ready.wait(), _SILENCE_TIMEOUT_S)
                tab.is_ready.clear()
                tab.has_update.clear()
                if self._tabs == {tab} and time.monotonic() > self._handed_s + _RELOAD_S:
                    self._give_control(tab)
                await asyncio.wait_for(self._send_update(tab), _SEND_TIMEOUT_S)
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(tab.has_update.wait(), _HEARTBEAT_S)

    async def _send_update(self, tab: _Tab) -> None:
        """Sends each new image (one byte for the camera's index, then the JPEG), and then the state."""
        for number, name in enumerate(self._state["setup"]["cameras"] if self._images else ()):
            if tab.is_watching and (jpeg := self._images.get(name)) and jpeg is not tab.sent_images.get(name):
                tab.sent_images[name] = jpeg
                await tab.socket.send_bytes(bytes([number]) + jpeg)
        is_over = self._status is not None and self._session is None
        await tab.socket.send_text(
            json.dumps(self._state | {"inControl": tab is self._in_control, "isOver": is_over})
        )

    def _give_control(self, tab: _Tab | None) -> None:
        if tab is not self._in_control:
            self._in_control, self._handed_s = tab, time.monotonic()
            self._send_command(ConsoleCommand(release=True))

    def _report_tabs(self) -> None:
        report = ConsoleCommand(
            wants_images=any(tab.is_watching for tab in self._tabs), has_tabs=bool(self._tabs)
        )
        if self._session and report != self._last_report:
            self._last_report = report
            self._send_command(report)

    def _send_command(self, command: ConsoleCommand) -> None:
        if self._session is not None:
            self._session.write(msgpack.packb(command.model_dump(exclude_defaults=True)))
