"""What the nodes that run a session have in common."""

import json
from collections.abc import Callable
from dataclasses import asdict

from robot_stack.core.progress import Listener, Progress
from robot_stack.data.views import Views
from robot_stack.graph.run import Run
from robot_stack.robot.controls import Key
from robot_stack.robot.messages import Equipment
from robot_stack.robot.protocols import StagedSession
from robot_stack_ros.link import Link


def progress_printer(run: Run) -> Listener:
    def show(progress: Progress) -> None:
        text = (
            f"[{progress.done}/{progress.total}] {progress.message}" if progress.total else progress.message
        )
        if run.supervised or progress.message:
            print(json.dumps(asdict(progress)) if run.supervised else text, flush=True)

    return show


def drive(
    link: Link,
    begin: Callable[[Equipment], StagedSession],
    services: tuple[Key, ...],
    views: Views | None = None,
) -> None:
    """Makes a session, and steps it until it ends. A free-running rig offers the `services` for its keys."""
    if link.run.rig.is_free_running:
        from robot_stack_ros.live import session as live

        live.drive(link, begin, services, views, progress_printer(link.run))
    else:
        from robot_stack_ros.lockstep import session as lockstep

        lockstep.drive(link, begin(Equipment()))
