"""The console's process during a session. It loads the web server only when a browser first connects."""

import json
import select
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from robot_stack.core.errors import RobotStackError
from robot_stack.core.parent_process import stop_with_parent
from robot_stack.core.priority import lower_to_background
from robot_stack.core.progress import Progress
from robot_stack.runtime.console.listen import ListeningSocket, listen
from robot_stack.runtime.launch.events import RUN_OVER_SIGNAL, report_failure, report_progress

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RELOAD_S = 3.0
"""A page that has been gone for this long was closed, and not just reloaded."""
_POLL_S = 0.1


def _interrupt_once(*_: object) -> None:
    """Under `ros2 launch`, one Ctrl-C can arrive twice: from the terminal, and from the launcher."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _serve(listening: ListeningSocket, study: Path, run_id: str) -> None:
    """Until it serves a page, `RUN_OVER_SIGNAL` has its default effect, and ends the process."""
    from robot_stack.runtime.console.app import make_server

    server = make_server(listening, study, run_id)

    def exit_after_last_page() -> None:
        if server.server_state.connections:
            notice = f"{listening.notice}\nIt stays until you close its pages, or press Ctrl-C."
            report_progress(Progress(0, 0, notice))
            seen_s = time.monotonic()
            while time.monotonic() < seen_s + _RELOAD_S:
                time.sleep(_POLL_S)
                seen_s = time.monotonic() if server.server_state.connections else seen_s
        server.should_exit = True

    signal.signal(
        RUN_OVER_SIGNAL, lambda *_: threading.Thread(target=exit_after_last_page, daemon=True).start()
    )
    server.run([listening.listener])


def main() -> int:
    settings = json.loads(sys.argv[1])
    for number in _SIGNALS:
        signal.signal(number, _interrupt_once)
    lower_to_background()
    try:
        with suppress(KeyboardInterrupt), closing(listen(settings["host"], settings["port"])) as listening:
            stop_with_parent()
            report_progress(Progress(0, 0, listening.notice, is_record=True))
            while not select.select([listening.listener], [], [], 1)[0]:
                pass
            _serve(listening, Path(settings["study"]), settings["run_id"])
    except (RobotStackError, OSError) as error:
        return report_failure(error)
    return 0


sys.exit(main())
