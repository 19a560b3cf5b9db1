"""The arm node: the driver and the guard in one loop, with nothing between them."""

from contextlib import ExitStack
from functools import partial

from robot_stack.core.clock import NS_PER_S, Clock, to_ns
from robot_stack.robot.arm_messages import Action, ArmCommand
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.messages import JointSample, Source
from robot_stack.robot.safety.bus_monitor import BusMonitor
from robot_stack.robot.safety.controller import ArmController
from robot_stack.runtime.launch.devices import open_controller
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.pacing import turns
from robot_stack_ros.remote_sim import connect_sim

_SERVICES: dict[str, Action] = {
    "enable": "enable",
    "hold": "stop",
    "clear": "clear",
    "home": "home",
    "park": "park",
}
_STATUS_PERIOD_NS = to_ns(0.5)


def _set_target(
    controller: ArmController | BusMonitor, clock: Clock, source: Source, target: JointSample
) -> None:
    controller.set_target(source, target, clock.now_ns())


def run(node: RosNode) -> None:
    run, clock, sim = node.run, node.clock, connect_sim(node, drives=True)
    publish_state = node.publisher(topics.JOINT_STATES, readers=run.sessions)
    publish_sent = node.publisher(topics.SENT_COMMANDS, readers=run.sessions)
    publish_status = node.publisher(topics.ARM_STATUS, readers=run.sessions)
    hardware = getattr(run.rig.arm, "interface", run.rig.arm.driver)
    publish_diagnostics = topics.diagnostics_publisher(node.ros, hardware)

    with ExitStack() as stack:
        context = DeviceContext(run.rig, clock, stack, sim)
        controller = open_controller(context, run.pacing, watching=run.only_watches)
        stack.callback(lambda: controller.close(clock.now_ns()))

        def execute(command: ArmCommand) -> str | None:
            return controller.execute(command, clock.now_ns())

        node.listen(topics.ARM_COMMANDS, execute, writers=run.sessions)
        for source in run.sources:
            set_target = partial(_set_target, controller, clock, source)
            node.listen(topics.commands(source), set_target, writers=run.sessions)
        for name, action in _SERVICES.items():
            node.serve(f"arm/{name}", partial(execute, ArmCommand(action=action)))

        reported, reported_ns = controller.status, clock.now_ns()
        print(f"Connected to the arm {hardware} {reported.firmware}", flush=True)
        publish_status(reported)
        for now_ns in turns(node, run.rig.arm.rate_hz):
            cycle, status = controller.step(now_ns), controller.status
            if sim is not None:
                sim.flush(now_ns)
            for state in cycle.feedback.states:
                publish_state(state)
            if cycle.sent is not None:
                publish_sent(cycle.sent)
            if status.fault and status.fault != reported.fault:
                print(f"{now_ns / NS_PER_S:.3f} stopped because {status.fault.cause}", flush=True)
            if status != reported or now_ns - reported_ns >= _STATUS_PERIOD_NS:
                reported, reported_ns = status, now_ns
                publish_status(status)
            publish_diagnostics(now_ns, status, cycle.feedback)
