"""The connection between a session and its console: msgpack over a Unix socket, for this user only."""

import os
import socket
import struct
from contextlib import suppress
from typing import Annotated, Any

import msgpack
from pydantic import Field

from robot_stack.core.records import Record
from robot_stack.robot.operator_input import Key

_Seconds = Annotated[float, Field(ge=-1, le=1)]
_MAX_READ_BYTES = 1 << 16
_LAST_SEND_TIMEOUT_S = 1


class ConsoleCommand(Record):
    """A message from the console to its session.

    `stamp_ns` and `prompt_id` are copied from the status that the operator was looking at.
    """

    stamp_ns: int = 0
    prompt_id: int = 0
    key: Key | None = None
    push_s: tuple[_Seconds, _Seconds, _Seconds, _Seconds, _Seconds, _Seconds] | None = None
    """For each axis of the twist, the seconds of full-speed motion requested since the last command."""
    grip: bool = False
    release: bool = False
    """The page has stopped driving the arm, for example because it lost focus."""
    wants_images: bool | None = None
    """Whether some page wants the cameras' images."""
    has_tabs: bool | None = None
    """Whether any page is open."""


def address_of(run_id: str) -> str:
    """Returns a run's socket address. It is in Linux's abstract namespace, so it leaves no file behind."""
    return f"\0robot-stack/{run_id}"


def is_same_user(peer: socket.socket) -> bool:
    credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


class ConsoleSocket:
    """The session's end of the connection. It never blocks in a run, and buffers at most one message."""

    def __init__(self, run_id: str) -> None:
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(address_of(run_id))
        self._server.listen()
        self._server.setblocking(False)
        self._peer: socket.socket | None = None
        self._unpacker = msgpack.Unpacker()
        self._unsent = memoryview(b"")

    @property
    def can_send(self) -> bool:
        """Whether a console is connected and the previous message has been sent in full."""
        self._flush()
        return self._peer is not None and not self._unsent

    def receive(self) -> list[ConsoleCommand]:
        """Returns the waiting commands. A lost connection is reported as a `release`."""
        if (peer := self._peer or self._accept()) is None:
            return []
        try:
            if received := peer.recv(_MAX_READ_BYTES):
                self._unpacker.feed(received)
                return [ConsoleCommand.model_validate(each) for each in self._unpacker]
        except BlockingIOError:
            return []
        except (OSError, ValueError):
            pass
        peer.close()
        self._peer = None
        return [ConsoleCommand(release=True, wants_images=False, has_tabs=False)]

    def send(self, message: dict[str, Any]) -> None:
        """Starts to send a message. Call it only while `can_send` is true."""
        self._unsent = memoryview(msgpack.packb(message))
        self._flush()

    def send_last(self, message: dict[str, Any]) -> None:
        """Sends a message that must not be dropped. It blocks for a moment, so the run must be over."""
        if (peer := self._peer or self._accept()) is not None:
            with suppress(OSError):
                peer.settimeout(_LAST_SEND_TIMEOUT_S)
                peer.sendall(bytes(self._unsent) + msgpack.packb(message), socket.MSG_NOSIGNAL)

    def close(self) -> None:
        if self._peer is not None:
            self._peer.close()
        self._server.close()

    def _accept(self) -> socket.socket | None:
        try:
            peer, _ = self._server.accept()
        except OSError:
            return None
        if not is_same_user(peer):
            peer.close()
            return None
        peer.setblocking(False)
        self._peer, self._unpacker, self._unsent = peer, msgpack.Unpacker(), memoryview(b"")
        return peer

    def _flush(self) -> None:
        if self._peer is not None and self._unsent:
            try:
                self._unsent = self._unsent[self._peer.send(self._unsent, socket.MSG_NOSIGNAL) :]
            except OSError:  # The socket is full or broken. `receive` detects a broken one.
                return
