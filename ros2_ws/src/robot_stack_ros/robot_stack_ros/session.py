"""The loop of the collector, the evaluator, the corrector, the replayer and the calibrator."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from robot_stack.core.clock import HostClock
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.robot.arm_messages import ArmCommand, Fault
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.messages import EpisodeRequest, Equipment, JointSample
from robot_stack.robot.operator_input import Key, combined
from robot_stack.runtime.launch.devices import open_inputs
from robot_stack.runtime.launch.events import report_progress
from robot_stack.runtime.operator.console_bridge import ConsoleBridge
from robot_stack.runtime.operator.console_socket import ConsoleSocket
from robot_stack.runtime.operator.ending import concluding
from robot_stack.runtime.sequencer import EpisodeSequencer, SequencerOutput
from robot_stack.runtime.sessions.protocol import Session
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.pacing import turns
from robot_stack_ros.remote_sim import connect_sim
from robot_stack_ros.rig_listener import RigListener
from robot_stack_ros.visualization import Visualization

_RATE_HZ = 50


class _Publishers:
    def __init__(self, node: RosNode) -> None:
        run = node.run
        self.command = node.publisher(topics.ARM_COMMANDS, readers=1)
        self._request = node.publisher(topics.REQUEST, readers=int(run.rig.needs_simulator))
        ours = (source for source in run.sources if not (source == "teleop" and run.is_led))
        self._targets = {source: node.publisher(topics.commands(source), readers=1) for source in ours}
        self._requested = EpisodeRequest()
        self._visualization = Visualization(node)

    def publish(self, output: SequencerOutput, now_ns: int) -> None:
        for command in output.commands:
            self.command(command)
        if output.request != self._requested:
            self._requested = output.request
            self._request(output.request)
        if output.source in self._targets and output.target is not None:
            self._targets[output.source](JointSample(now_ns, output.target))
        self._visualization.update(output.request.positions, output.plan)


def run_session(
    node: RosNode,
    begin: Callable[[Equipment, Listener], Session],
    services: Sequence[Key] = (),
    views: ReferenceImages | None = None,
) -> None:
    """Makes a session with `begin`, and steps it until it ends. Each key in `services` becomes a service."""
    run, rig, publishers, sim = node.run, RigListener(node), _Publishers(node), connect_sim(node)
    with ExitStack() as stack:
        context = DeviceContext(run.rig, HostClock(0), stack)
        console = None
        if run.console:
            socket = ConsoleSocket(run.id)
            console = context.keep(
                ConsoleBridge(socket, run.rig, context.clock, report_progress, auto=run.is_automatic)
            )
        listener = console.tell if console else report_progress
        inputs = open_inputs(context, console, keyboard=run.hears_keys, teleop="teleop" in run.sources)
        node.connect()
        session = begin(rig.await_equipment(), listener)
        stack.enter_context(concluding(session, console.show_ending if console else None))
        # This runs before the session closes, because saving an episode takes time.
        stack.callback(
            publishers.command, ArmCommand(action="stop", fault=Fault(cause=f"the {node.name} ended"))
        )
        sequencer = EpisodeSequencer(session, run.rig, views, listener, auto=run.is_automatic)
        for key in services:
            node.serve(f"{node.name}/{key}", partial(sequencer.press, key))
        try:
            for now_ns in turns(node, _RATE_HZ):
                operator = combined([each.read(now_ns) for each in inputs if sequencer.accepts_keys])
                readings = rig.read(now_ns)
                output = sequencer.step(readings, rig.arm, sim.state() if sim else None, operator)
                if output is not None:
                    publishers.publish(output, now_ns)
                if console and (status := session.status):
                    console.show(status, sequencer.prompt(), readings, rig.arm)
                if output is None:
                    return
        except RobotStackError:
            if not sequencer.is_done:  # Otherwise only the offer to park has lost its keyboard.
                raise
