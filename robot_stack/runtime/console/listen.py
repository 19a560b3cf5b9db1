"""Opens the console's listening socket and chooses its access token, without importing the server."""

import errno
import ipaddress
import os
import re
import secrets
import socket
from dataclasses import dataclass

from robot_stack.core.errors import InputError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8765
TOKEN_VARIABLE = "ROBOT_STACK_CONSOLE_TOKEN"

_TOKEN = re.compile(r"[\w-]{16,200}", re.ASCII)


@dataclass(frozen=True)
class ListeningSocket:
    listener: socket.socket
    token: str | None

    @property
    def port(self) -> int:
        return int(self.listener.getsockname()[1])

    @property
    def notice(self) -> str:
        address = ipaddress.ip_address(self.listener.getsockname()[0])
        name = f"[{address}]" if address.version == 6 else str(address)
        host = socket.gethostname() if address.is_unspecified else name
        return f"The console is at http://{host}:{self.port}/{f'?token={self.token}' * bool(self.token)}"

    def close(self) -> None:
        self.listener.close()


def token_for(address: str) -> str | None:
    """Returns the token in the environment, or else a random one. Loopback needs none, and gets None."""
    if token := os.environ.get(TOKEN_VARIABLE):
        if not _TOKEN.fullmatch(token):
            raise InputError(
                f"{TOKEN_VARIABLE} is too weak or invalid; give 16 to 200 letters, digits, _ or -."
            )
        return token
    return None if ipaddress.ip_address(address).is_loopback else secrets.token_urlsafe(24)


def listen(host: str, port: int | None) -> ListeningSocket:
    """Listens on `host` and `port`. With no port it tries the default, and then any free one."""
    try:
        address = ipaddress.ip_address(LOOPBACK if host == "localhost" else host)
    except ValueError:
        raise InputError(
            f"The console cannot listen on {host!r:.80}; give an IP address of this machine, or 0.0.0.0."
        ) from None
    token, family = token_for(str(address)), socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        return ListeningSocket(
            socket.create_server((str(address), DEFAULT_PORT if port is None else port), family=family), token
        )
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None)
        if port is None and number == errno.EADDRINUSE:
            return listen(host, 0)
        cause = os.strerror(number) if number else "there is no such port"
        raise InputError(
            f"The console cannot listen on {host}, port {DEFAULT_PORT if port is None else port} ({cause}); "
            "choose another host or port."
        ) from None
