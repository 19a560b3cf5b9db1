"""The arm node: it passes commands to the control loop, and publishes what that loop reports."""

from contextlib import ExitStack, closing
from functools import partial

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.datasets.arm_history import ArmHistory
from robot_stack.robot.arm_messages import Action, ArmCommand, ArmStatus
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.messages import JointSample, Source
from robot_stack.runtime.control_loop.loop import ControlLoop, Report, Target
from robot_stack.runtime.control_loop.process import ControlProcess
from robot_stack.runtime.launch.devices import open_controller
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.pacing import turns
from robot_stack_ros.remote_sim import RemoteSim, connect_sim
from robot_stack_ros.visualization import Visualization

_SERVICES: dict[str, Action] = {
    "enable": "enable",
    "hold": "stop",
    "clear": "clear",
    "home": "home",
    "park": "park",
}
_STATUS_PERIOD_NS = to_ns(0.5)


class _Publishers:
    def __init__(self, node: RosNode, status: ArmStatus) -> None:
        arm, readers = node.run.rig.arm, node.run.sessions
        hardware = getattr(arm, "interface", arm.driver)
        self._state = node.publisher(topics.JOINT_STATES, readers=readers)
        self._sent = node.publisher(topics.SENT_COMMANDS, readers=readers)
        self._status = node.publisher(topics.ARM_STATUS, readers=readers)
        self._diagnostics = topics.diagnostics_publisher(node.ros, hardware)
        self._reported, self._reported_ns = status, node.clock.now_ns()
        print(f"Connected to the arm {hardware} {status.firmware}", flush=True)
        self._status(status)

    def publish(self, report: Report) -> None:
        now_ns, cycle, status = report.stamp_ns, report.cycle, report.status
        for state in cycle.feedback.states:
            self._state(state)
        if cycle.sent is not None:
            self._sent(cycle.sent)
        if status.fault and status.fault != self._reported.fault:
            print(f"{now_ns / NS_PER_S:.3f} stopped because {status.fault.cause}", flush=True)
        if status != self._reported or now_ns - self._reported_ns >= _STATUS_PERIOD_NS:
            self._reported, self._reported_ns = status, now_ns
            self._status(status)
        self._diagnostics(now_ns, status, cycle.feedback)


def run(node: RosNode) -> None:
    with ExitStack() as stack:
        if node.run.pacing.tick_hz:
            _run_in_lock_step(node, stack)
        else:
            _run_freely(node, stack)


def _run_in_lock_step(node: RosNode, stack: ExitStack) -> None:
    """Simulated time stands still while DDS does, so this node can take the loop's turns itself."""
    run, sim = node.run, connect_sim(node, drives=True)
    context = DeviceContext(run.rig, node.clock, stack, sim)
    controller = open_controller(context, run.pacing, watching=run.only_watches)
    _relay(node, context.keep(ControlLoop(controller, node.clock)), controller.status, sim)


def _run_freely(node: RosNode, stack: ExitStack) -> None:
    process = stack.enter_context(closing(ControlProcess(node.run)))
    sim = connect_sim(node, drives=True)
    started = process.connect(sim)
    priority = "real-time priority" if started.is_real_time else "normal priority; see `robot-stack doctor`"
    print(f"The control loop runs at {priority}", flush=True)
    _relay(node, process, started.status, sim)


def _relay(
    node: RosNode, loop: ControlLoop | ControlProcess, status: ArmStatus, sim: RemoteSim | None
) -> None:
    def set_target(source: Source, sample: JointSample) -> None:
        loop.set_target(Target(source, sample))

    run = node.run
    node.listen(topics.ARM_COMMANDS, loop.send, writers=run.sessions)
    for source in run.sources:
        node.listen(topics.commands(source), partial(set_target, source), writers=run.sessions)
    for name, action in _SERVICES.items():
        node.serve(f"arm/{name}", partial(loop.call, ArmCommand(action=action)))
    publishers = _Publishers(node, status)
    if not run.sessions:
        Visualization(node)
    history = None if run.sessions else ArmHistory.of(run.rig)  # A session keeps it, if there is one.
    for now_ns in turns(node, run.rig.arm.rate_hz):
        reports = loop.reports()
        if sim is not None:
            sim.flush(now_ns)
        for report in reports:
            publishers.publish(report)
            if history and (fault := report.status.fault) and fault.forced and not history.angles.forced:
                history.note_forced(node.clock.unix_ns())
