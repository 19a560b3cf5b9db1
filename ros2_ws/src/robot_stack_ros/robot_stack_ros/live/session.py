"""Steps a session under its stagehand, at a steady rate."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener
from robot_stack.data.views import Views
from robot_stack.graph.devices import open_controls
from robot_stack.operate.stagehand import Stagehand
from robot_stack.robot.control import Fault, Order
from robot_stack.robot.controls import Key, combined
from robot_stack.robot.messages import Cue, Equipment, JointSample
from robot_stack.robot.protocols import StagedSession
from robot_stack_ros import topics
from robot_stack_ros.link import Link
from robot_stack_ros.live.pace import turns
from robot_stack_ros.live.senses import Senses

_RATE_HZ = 50


def drive(
    link: Link,
    begin: Callable[[Equipment], StagedSession],
    services: Sequence[Key],
    views: Views | None,
    listener: Listener,
) -> None:
    run, senses = link.run, Senses(link)
    send_order = link.outbox(topics.ORDERS, readers=1)
    show = link.outbox(topics.CUE, readers=int(run.rig.needs_twin))
    is_source = run.source != "teleop" or run.rig.is_jogged
    command = link.outbox(topics.commands(run.source), readers=1) if is_source else None
    with open_controls(run.rig, keyboard=run.hears_keys, teleop=run.source == "teleop") as controls:
        link.connect()
        with closing(begin(senses.await_equipment())) as session:
            stagehand = Stagehand(session, run.rig, views, listener, auto=run.is_automatic)
            for key in services:
                link.serve(f"{link.name}/{key}", partial(stagehand.press, key))
            shown = Cue()
            try:
                for now_ns in turns(link, _RATE_HZ):
                    gesture = combined([control.read(now_ns) for control in controls])
                    directions = stagehand.step(
                        senses.read(now_ns, shown), senses.arm, senses.laid_out, gesture
                    )
                    if directions is None:
                        return
                    for order in directions.orders:
                        send_order(order)
                    if directions.cue != shown:
                        show(shown := directions.cue)
                    if command is not None and directions.target is not None:
                        command(JointSample(now_ns, directions.target))
            except RobotStackError:
                if not stagehand.is_done:  # Otherwise only the offer to park has lost its keyboard.
                    raise
            finally:  # Before the session saves anything, which takes time.
                send_order(Order(action="stop", fault=Fault(cause=f"the {link.name} ended")))
