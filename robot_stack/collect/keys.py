"""Lets the operator run a collection session from lines of standard input."""

import os
import select
from collections import deque

from robot_stack.collect.session import CollectionSession, Request
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress

HELP = "Press Enter to start a take, and again to keep it. Type r and Enter to redo it."


class Keys:
    def __init__(self, session: CollectionSession, listener: Listener, descriptor: int = 0) -> None:
        self._session, self._listener, self._descriptor = session, listener, descriptor
        self._lines: deque[bytes] = deque()
        self._unfinished = b""
        self._tell(HELP)

    def poll(self) -> None:
        """Passes on one typed line, if the session has carried out the one before. It never waits."""
        if self._session.has_requests:
            return
        if not self._lines and select.select([self._descriptor], [], [], 0)[0]:
            typed = os.read(self._descriptor, 4096)
            if not typed:
                raise RobotStackError("Standard input was closed; collect from a terminal, or with --auto.")
            *lines, self._unfinished = (self._unfinished + typed).split(b"\n")
            self._lines.extend(lines)
        if self._lines:
            enter: Request = "keep" if self._session.recording else "start"
            requests: dict[bytes, Request] = {b"": enter, b"r": "redo"}
            request = requests.get(self._lines.popleft().strip().lower())
            if refusal := self._session.request(request) if request else HELP:
                self._tell(refusal)

    def _tell(self, message: str) -> None:
        self._listener(Progress(0, 0, message, needs_operator=True))
