"""`python -m robot_stack_ros NODE RUN` runs one node. Both launchers start every node this way."""

import gc
import importlib
import sys
from contextlib import closing

from robot_stack.core.errors import RobotStackError
from robot_stack.core.parent_process import stop_with_parent
from robot_stack_ros.stopping import StopRequest


def _run(name: str, run_json: str, stop: StopRequest) -> None:
    gc.disable()  # Imports leave little garbage, and looking for it slows every node's start and end.
    from robot_stack.runtime.launch.run import CAMERA_PREFIX, Run
    from robot_stack_ros.node import RosNode

    run = Run.model_validate_json(run_json)
    role = importlib.import_module(f"robot_stack_ros.{'camera' if name.startswith(CAMERA_PREFIX) else name}")
    gc.freeze()
    gc.enable()
    with closing(RosNode(name, run, stop)) as node:
        role.run(node)


def main() -> int:
    stop = StopRequest()
    try:
        stop_with_parent()
        _run(sys.argv[1], sys.argv[2], stop)
    except (KeyboardInterrupt, Exception) as error:
        if stop.requested:  # Whatever broke on the way out, such as a peer that left first, is no fault.
            return 0
        if isinstance(error, RobotStackError | OSError):
            from robot_stack.runtime.launch.events import report_failure

            return report_failure(error)
        raise
    finally:
        stop.ignore_signals()
    return 0


sys.exit(main())
