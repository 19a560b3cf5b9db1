"""The console process of a run. It costs nothing until a page is opened."""

import json
import os
import select
import signal
import sys
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from robot_stack.core.errors import RobotStackError, explain
from robot_stack.core.parent_process import stop_with_parent
from robot_stack.core.progress import Progress
from robot_stack.runtime.console.listen import listen

_NICENESS = 5
"""On a busy machine, the recorder comes first."""


def main() -> int:
    order = json.loads(sys.argv[1])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.nice(_NICENESS)
    try:
        with suppress(KeyboardInterrupt), closing(listen(order["host"], order["port"])) as door:
            stop_with_parent()
            news = json.dumps(asdict(Progress(0, 0, door.notice, is_record=True)))
            print(news if order["supervised"] else door.notice, flush=True)
            while not select.select([door.listener], [], [], 1)[0]:
                pass
            from robot_stack.runtime.console.app import serve

            serve(door, Path(order["study"]), order["run_id"])
    except (RobotStackError, OSError) as error:
        return explain(error)
    return 0


sys.exit(main())
