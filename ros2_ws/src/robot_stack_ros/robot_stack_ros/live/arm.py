"""The arm node: the driver and the guard in one loop, with nothing between them."""

from functools import partial

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.robot.arm_messages import Action, ArmCommand, ArmStatus, Feedback
from robot_stack.robot.safety.bus_monitor import BusMonitor
from robot_stack.robot.safety.controller import ArmController
from robot_stack.runtime.launch.devices import open_arm
from robot_stack_ros import topics
from robot_stack_ros.live.pace import turns
from robot_stack_ros.live.world import reach_world
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import Diagnostic

_SERVICES: dict[str, Action] = {
    "enable": "enable",
    "hold": "stop",
    "clear": "clear",
    "home": "home",
    "park": "park",
}
_STATUS_PERIOD_NS = to_ns(0.5)


def run(link: RosNode) -> None:
    run, clock, world = link.run, link.run.make_clock(), reach_world(link, drives=True)
    spec, readers = run.rig.piper, int(run.session_node is not None)
    publish_state = link.outbox(topics.JOINT_STATES, readers=readers)
    publish_sent = link.outbox(topics.SENT_COMMANDS, readers=readers)
    publish_status = link.outbox(topics.ARM_STATUS, readers=readers)
    publish_diagnostics = topics.diagnostics_publisher(link.node, spec.interface)

    with open_arm(run.rig, clock, world, watching=run.only_watches) as arm:
        controller = BusMonitor(arm, spec) if run.only_watches else ArmController(arm, spec)

        def obey(order: ArmCommand) -> str | None:
            return controller.order(order, clock.now_ns())

        link.listen(topics.ORDERS, obey)
        link.listen(
            topics.commands(run.source), lambda each: controller.command(run.source, each, clock.now_ns())
        )
        for name, action in _SERVICES.items():
            link.serve(f"arm/{name}", partial(obey, ArmCommand(action=action)))
        print(f"Connected to a PIPER with the firmware {arm.firmware}.", flush=True)

        reported, reported_ns = ArmStatus(), 0
        try:
            for now_ns in turns(link, spec.rate_hz):
                cycle, status = controller.step(now_ns), controller.status
                if world is not None:
                    world.flush(now_ns)
                for state in cycle.feedback.states:
                    publish_state(state)
                if cycle.sent is not None:
                    publish_sent(cycle.sent)
                if status.fault and status.fault != reported.fault:
                    print(f"{now_ns / NS_PER_S:.3f} stopped because {status.fault.cause}", flush=True)
                if status != reported or now_ns - reported_ns >= _STATUS_PERIOD_NS:
                    reported, reported_ns = status, now_ns
                    publish_status(status)
                publish_diagnostics(now_ns, _health(status, cycle.feedback))
        finally:
            controller.close(clock.now_ns())


def _health(status: ArmStatus, feedback: Feedback) -> list[Diagnostic]:
    details = {
        "firmware": status.firmware,
        "mode": feedback.mode,
        "motors": "on" if feedback.powered else "off",
    }
    return [
        Diagnostic("guard", status.fault.cause if status.fault else None, {"phase": status.phase}),
        Diagnostic("driver", "; ".join(feedback.faults) or feedback.link_error, details),
    ]
