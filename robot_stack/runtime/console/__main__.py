"""The console's process during a session. It loads the web server only when a browser first connects."""

import json
import select
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

from robot_stack.core.errors import RobotStackError
from robot_stack.core.parent_process import stop_with_parent
from robot_stack.core.priority import lower_to_background
from robot_stack.core.progress import Progress
from robot_stack.runtime.console.listen import listen
from robot_stack.runtime.launch.events import report_failure, report_progress

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _interrupt_once(*_: object) -> None:
    """Under `ros2 launch`, one Ctrl-C can arrive twice: from the terminal, and from the launcher."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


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
            from robot_stack.runtime.console.app import serve

            serve(listening, Path(settings["study"]), settings["run_id"])
    except (RobotStackError, OSError) as error:
        return report_failure(error)
    return 0


sys.exit(main())
