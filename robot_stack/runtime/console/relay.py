"""Passes a session's status and images to the open tabs, and one tab's commands back."""

import asyncio
import json
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgpack
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import Field

from robot_stack.core.records import Record
from robot_stack.runtime.console.spots import spots_of
from robot_stack.runtime.operator.console_socket import ConsoleCommand, address_of, is_ours
from robot_stack.runtime.operator.status import ConsoleStatus, RigSummary

MAX_TABS = 16

_RETRY_S = 0.2
_HEARTBEAT_S = 0.5
_SEND_TIMEOUT_S = 10
_SILENCE_TIMEOUT_S = 120


class _Message(Record):
    """From a tab."""

    ready: bool = False
    """It has drawn all that it was sent. Until then it is sent no more, so nothing piles up."""
    watching: bool = False
    claim: bool = False
    command: ConsoleCommand | None = None
    tab: str | None = Field(default=None, max_length=64)
    """In its first message. It outlasts a reload."""


@dataclass(eq=False)
class _Tab:
    socket: WebSocket
    name: str = ""
    is_watching: bool = False
    is_ready: asyncio.Event = field(default_factory=asyncio.Event)
    has_news: asyncio.Event = field(default_factory=asyncio.Event)
    shown: dict[str, bytes] = field(default_factory=dict)


class Relay:
    """The first tab has control, until it goes or another claims it. Any tab may stop the arm."""

    def __init__(self, run_id: str | None) -> None:
        self._run_id = run_id
        self._session: asyncio.StreamWriter | None = None
        self._tabs: set[_Tab] = set()
        self._in_control: _Tab | None = None
        self._state: dict[str, Any] = {"run": run_id}
        self._images: dict[str, bytes] = {}
        self._told: ConsoleCommand | None = None

    async def follow(self) -> None:
        """Reads the session's line for as long as the console lives."""
        while self._run_id is not None:
            with suppress(OSError), socket.socket(socket.AF_UNIX) as line:
                line.setblocking(False)
                line.connect(address_of(self._run_id))
                if is_ours(line):
                    await self._listen(line)
            await asyncio.sleep(_RETRY_S)

    async def attend(self, websocket: WebSocket) -> None:
        if len(self._tabs) >= MAX_TABS:
            await websocket.close()
            return
        await websocket.accept()
        self._tabs.add(tab := _Tab(websocket))
        tasks = [asyncio.create_task(work(tab)) for work in (self._hear, self._feed)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            self._tabs.discard(tab)
            if tab is self._in_control:
                self._give_control(None)
            self._tell_of_tabs()

    async def _listen(self, line: socket.socket) -> None:
        reader, self._session = await asyncio.open_unix_connection(sock=line)
        unpacker, self._told = msgpack.Unpacker(), None
        try:
            self._tell_of_tabs()
            while received := await reader.read(1 << 20):
                unpacker.feed(received)
                for update in unpacker:
                    self._take(update)
        finally:
            self._session.close()
            self._session = None

    def _take(self, update: dict[str, Any]) -> None:
        setup, status = (
            RigSummary.model_validate_json(update["setup"]),
            ConsoleStatus.model_validate_json(update["status"]),
        )
        self._state |= {
            "setup": setup.model_dump(mode="json", exclude={"calibration"}),
            "status": status.model_dump(mode="json"),
            "spots": spots_of(status.session.scene, setup),
        }
        self._images |= update["images"]
        for tab in self._tabs:
            tab.has_news.set()

    async def _hear(self, tab: _Tab) -> None:
        with suppress(WebSocketDisconnect, ValueError, KeyError, asyncio.TimeoutError):
            while True:
                text = await asyncio.wait_for(tab.socket.receive_text(), _SILENCE_TIMEOUT_S)
                self._act_on(tab, _Message.model_validate_json(text))

    def _act_on(self, tab: _Tab, message: _Message) -> None:
        if message.tab is not None:
            tab.name = message.tab
        is_heir = self._in_control is None or self._in_control.name == tab.name
        if message.claim or (message.tab is not None and is_heir):
            self._give_control(tab)
        if message.ready:
            tab.is_watching = message.watching
            tab.is_ready.set()
            self._tell_of_tabs()
        if message.command is not None and tab is self._in_control:
            self._tell(message.command.model_copy(update={"watched": None, "attended": None}))
        elif message.command is not None and message.command.key == "stop":
            self._tell(ConsoleCommand(key="stop"))

    async def _feed(self, tab: _Tab) -> None:
        with suppress(WebSocketDisconnect, RuntimeError, asyncio.TimeoutError):
            while True:
                await asyncio.wait_for(tab.is_ready.wait(), _SILENCE_TIMEOUT_S)
                tab.is_ready.clear()
                tab.has_news.clear()
                await asyncio.wait_for(self._update(tab), _SEND_TIMEOUT_S)
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(tab.has_news.wait(), _HEARTBEAT_S)

    async def _update(self, tab: _Tab) -> None:
        """Each new image, as its camera's number and its JPEG, and then the state."""
        for number, name in enumerate(self._state["setup"]["cameras"] if self._images else ()):
            if tab.is_watching and (jpeg := self._images.get(name)) and jpeg is not tab.shown.get(name):
                tab.shown[name] = jpeg
                await tab.socket.send_bytes(bytes([number]) + jpeg)
        await tab.socket.send_text(json.dumps(self._state | {"inControl": tab is self._in_control}))

    def _give_control(self, tab: _Tab | None) -> None:
        if tab is not self._in_control:
            self._in_control = tab
            self._tell(ConsoleCommand(let_go=True))

    def _tell_of_tabs(self) -> None:
        news = ConsoleCommand(watched=any(tab.is_watching for tab in self._tabs), attended=bool(self._tabs))
        if self._session and news != self._told:
            self._told = news
            self._tell(news)

    def _tell(self, command: ConsoleCommand) -> None:
        if self._session is not None:
            self._session.write(msgpack.packb(command.model_dump(exclude_defaults=True)))
