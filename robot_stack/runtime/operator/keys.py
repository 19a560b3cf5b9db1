"""Lets the operator run a collection on the simulator from the keyboard."""

import time
from collections import deque

from robot_stack.core.progress import Listener, Progress
from robot_stack.robot.operator_input import InputDevice, Key
from robot_stack.runtime.sessions.collection import CollectionSession

HELP = "Press Enter to start an episode, and again to keep it. Press r to redo it."


class Keys:
    def __init__(self, session: CollectionSession, listener: Listener, keyboard: InputDevice) -> None:
        self._session, self._listener = session, listener
        self._keyboard = keyboard
        self._keys: deque[Key] = deque()
        self._tell(HELP)

    def poll(self) -> None:
        """Passes on one key, if the session has carried out the one before. It never waits."""
        if self._session.has_requests:
            return
        if not self._keys:
            self._keys.extend(self._keyboard.read(time.monotonic_ns()).keys)
        if self._keys:
            key = self._keys.popleft()
            if key == "go":
                key = "keep" if self._session.recording else "start"
            if refusal := self._session.request(key) if key in ("start", "keep", "redo") else HELP:
                self._tell(refusal)

    def _tell(self, message: str) -> None:
        self._listener(Progress(0, 0, message, needs_operator=True))
