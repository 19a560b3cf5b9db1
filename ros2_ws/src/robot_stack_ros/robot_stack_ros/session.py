"""What the nodes that run a session have in common."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import cast

from robot_stack.core.clock import HostClock
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.robot.messages import Equipment
from robot_stack.robot.operator_input import Key
from robot_stack.runtime.launch.run import Run
from robot_stack.runtime.operator.console_bridge import ConsoleBridge
from robot_stack.runtime.operator.console_socket import ConsoleSocket
from robot_stack.runtime.operator.sim_input import Twinhand
from robot_stack.runtime.sessions.protocol import BriefedSession, StagedSession
from robot_stack_ros.node import RosNode


def progress_printer(run: Run) -> Listener:
    def show(progress: Progress) -> None:
        text = (
            f"[{progress.done}/{progress.total}] {progress.message}" if progress.total else progress.message
        )
        if run.supervised or progress.message:
            print(json.dumps(asdict(progress)) if run.supervised else text, flush=True)

    return show


@contextmanager
def reach_operator(run: Run) -> Iterator[tuple[Listener, ConsoleBridge | None]]:
    """The run's listener, and its desk if it has a console."""
    printer = progress_printer(run)
    if run.console is None:
        yield printer, None
        return
    with closing(
        ConsoleBridge(ConsoleSocket(run.id), run.rig, HostClock(0), printer, is_automatic=run.is_automatic)
    ) as desk:
        yield desk.tell, desk


def drive(
    link: RosNode,
    begin: Callable[[Equipment], StagedSession],
    services: tuple[Key, ...],
    views: ReferenceImages | None = None,
    desk: ConsoleBridge | None = None,
) -> None:
    """Makes a session, and steps it until it ends. A free-running rig offers the `services` for its keys."""
    if link.run.rig.is_free_running:
        from robot_stack_ros.live import session as live

        live.drive(link, begin, services, views, desk.tell if desk else progress_printer(link.run), desk)
    else:
        from robot_stack_ros.lockstep import session as lockstep

        session = begin(Equipment())
        lockstep.drive(link, session, Twinhand(cast(BriefedSession, session), desk) if desk else None)
