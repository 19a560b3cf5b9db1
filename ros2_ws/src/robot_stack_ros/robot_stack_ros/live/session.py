"""Steps a session under its sequencer, at a steady rate."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import cast

from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.robot.arm_messages import ArmCommand, Fault
from robot_stack.robot.messages import EpisodeRequest, Equipment, JointSample
from robot_stack.robot.operator_input import Key, combined
from robot_stack.runtime.launch.devices import open_controls
from robot_stack.runtime.operator.console_bridge import ConsoleBridge
from robot_stack.runtime.sequencer import Directions, EpisodeSequencer
from robot_stack.runtime.sessions.protocol import BriefedSession, StagedSession
from robot_stack_ros import topics
from robot_stack_ros.live.pace import turns
from robot_stack_ros.live.senses import Senses
from robot_stack_ros.node import RosNode

_RATE_HZ = 50


class _Outboxes:
    def __init__(self, link: RosNode) -> None:
        run = link.run
        self.order = link.outbox(topics.ORDERS, readers=1)
        self._show = link.outbox(topics.CUE, readers=int(run.rig.needs_simulator))
        is_source = run.source != "teleop" or run.rig.is_jogged
        self._command = link.outbox(topics.commands(run.source), readers=1) if is_source else None
        self.shown = EpisodeRequest()

    def pass_on(self, directions: Directions, now_ns: int) -> None:
        for order in directions.orders:
            self.order(order)
        if directions.cue != self.shown:
            self.shown = directions.cue
            self._show(self.shown)
        if self._command is not None and directions.target is not None:
            self._command(JointSample(now_ns, directions.target))


def drive(
    link: RosNode,
    begin: Callable[[Equipment], StagedSession],
    services: Sequence[Key],
    views: ReferenceImages | None,
    listener: Listener,
    desk: ConsoleBridge | None,
) -> None:
    run, senses, outboxes = link.run, Senses(link), _Outboxes(link)
    with open_controls(run.rig, desk, keyboard=run.hears_keys, teleop=run.source == "teleop") as controls:
        link.connect()
        with closing(begin(senses.await_equipment())) as session:
            sequencer = EpisodeSequencer(session, run.rig, views, listener, auto=run.is_automatic)
            for key in services:
                link.serve(f"{link.name}/{key}", partial(sequencer.press, key))
            try:
                for now_ns in turns(link, _RATE_HZ):
                    gesture = combined([control.read(now_ns) for control in controls])
                    readings = senses.read(now_ns, outboxes.shown)
                    directions = sequencer.step(readings, senses.arm, senses.laid_out, gesture)
                    if directions is not None:
                        outboxes.pass_on(directions, now_ns)
                    if desk is not None:
                        brief = cast(BriefedSession, session).brief
                        desk.show(brief, sequencer.prompt(brief), readings, senses.arm)
                    if directions is None:
                        return
            except RobotStackError:
                if not sequencer.is_done:  # Otherwise only the offer to park has lost its keyboard.
                    raise
            finally:  # Before the session saves anything, which takes time.
                outboxes.order(ArmCommand(action="stop", fault=Fault(cause=f"the {link.name} ended")))
