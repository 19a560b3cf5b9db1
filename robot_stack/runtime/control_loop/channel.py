"""The connection between the control loop and the arm's node. Neither end ever waits for the other."""

import pickle
import select
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

_MOST_UNSENT = 4096
"""Ten seconds of messages, or more. After a longer stall the oldest go, which shows as a gap in a stream."""
_MOST_RECEIVED = 256
"""At one time, so that a backlog cannot make a turn late."""
_LARGEST_BYTES = 1 << 16


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


class Channel:
    """One end of a `socket_pair`. The pair has no address, so only our own two processes can write to it."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self._socket = end
        self._unsent: deque[bytes] = deque(maxlen=_MOST_UNSENT)
        self.is_open = True
        """False once the other end has closed, and all that it sent has been received."""

    def send(self, message: object) -> None:
        """What the socket has no room for is kept, and goes out with a later message."""
        self._unsent.append(pickle.dumps(message))
        with suppress(BlockingIOError, ConnectionError):
            while self._unsent:
                self._socket.send(self._unsent[0], socket.MSG_NOSIGNAL)
                self._unsent.popleft()

    def receive(self, timeout_s: float = 0) -> Iterator[object]:
        """The messages that have come. If there is none, it waits up to `timeout_s` for one."""
        if timeout_s:
            select.select([self._socket], [], [], timeout_s)
        for _ in range(_MOST_RECEIVED):
            try:
                packet = self._socket.recv(_LARGEST_BYTES)
            except BlockingIOError:
                return
            except ConnectionResetError:  # The other end left ours unread. Its own last ones still follow.
                continue
            if not packet:
                self.is_open = False
                return
            yield pickle.loads(packet)

    def close(self) -> None:
        self._socket.close()
