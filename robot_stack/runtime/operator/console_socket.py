"""The line between a session and its console: msgpack over a Unix socket that only this user can open."""

import os
import socket
import struct
from typing import Annotated, Any

import msgpack
from pydantic import Field

from robot_stack.core.records import Record
from robot_stack.robot.operator_input import Key

_Seconds = Annotated[float, Field(ge=-1, le=1)]
_MOST_READ = 1 << 16


class ConsoleCommand(Record):
    """From a console to its session."""

    stamp_ns: int = 0
    turn: int = 0
    """These two quote the status that the operator was looking at."""
    key: Key | None = None
    push_s: tuple[_Seconds, _Seconds, _Seconds, _Seconds, _Seconds, _Seconds] | None = None
    """For each part of a twist, how long it was asked for at full speed since the last command."""
    grip: bool = False
    let_go: bool = False
    watched: bool | None = None
    """Whether some page wants the cameras' images."""
    attended: bool | None = None
    """Whether any page is open."""


def address_of(run_id: str) -> str:
    """In Linux's abstract namespace, so a killed run leaves no file behind."""
    return f"\0robot-stack/{run_id}"


def is_ours(peer: socket.socket) -> bool:
    credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


class ConsoleSocket:
    """The session's end. It never waits, and holds at most one message that the console has not taken."""

    def __init__(self, run_id: str) -> None:
        self._door = socket.socket(socket.AF_UNIX)
        self._door.bind(address_of(run_id))
        self._door.listen()
        self._door.setblocking(False)
        self._peer: socket.socket | None = None
        self._unpacker = msgpack.Unpacker()
        self._unsent = memoryview(b"")

    @property
    def is_free(self) -> bool:
        """Whether a console is there, and has taken all that was sent."""
        self._flush()
        return self._peer is not None and not self._unsent

    def receive(self) -> list[ConsoleCommand]:
        """A console that goes away has let go."""
        if (peer := self._peer or self._accept()) is None:
            return []
        try:
            if received := peer.recv(_MOST_READ):
                self._unpacker.feed(received)
                return [ConsoleCommand.model_validate(each) for each in self._unpacker]
        except BlockingIOError:
            return []
        except (OSError, ValueError):
            pass
        peer.close()
        self._peer = None
        return [ConsoleCommand(let_go=True, watched=False, attended=False)]

    def send(self, message: dict[str, Any]) -> None:
        """Only while it `is_free`."""
        self._unsent = memoryview(msgpack.packb(message))
        self._flush()

    def close(self) -> None:
        if self._peer is not None:
            self._peer.close()
        self._door.close()

    def _accept(self) -> socket.socket | None:
        try:
            peer, _ = self._door.accept()
        except OSError:
            return None
        if not is_ours(peer):
            peer.close()
            return None
        peer.setblocking(False)
        self._peer, self._unpacker, self._unsent = peer, msgpack.Unpacker(), memoryview(b"")
        return peer

    def _flush(self) -> None:
        if self._peer is not None and self._unsent:
            try:
                self._unsent = self._unsent[self._peer.send(self._unsent, socket.MSG_NOSIGNAL) :]
            except OSError:  # It is full, or broken, which `receive` will find.
                return
