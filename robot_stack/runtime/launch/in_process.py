"""Runs a session in the simulator with no ROS between. Its parts take turns as the nodes do."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from robot_stack.core.clock import SimulatedClock, beats
from robot_stack.core.progress import Listener, ignore
from robot_stack.drivers.mujoco.simulator import Simulator
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import JointSample, Readings
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.runtime.launch.devices import open_controller
from robot_stack.runtime.sequencer import EpisodeSequencer
from robot_stack.runtime.sessions.protocol import Session


def run_in_process(
    session: Session,
    rig: RigSpec,
    rate_hz: float,
    listener: Listener = ignore,
    operator: Callable[[EpisodeSequencer], OperatorInput] | None = None,
) -> None:
    """Steps the session in simulated time until it ends. Without an `operator` the run is automatic."""
    clock = SimulatedClock()
    with closing(session), ExitStack() as stack:
        simulator = Simulator(rig, clock)
        context = DeviceContext(rig, clock, stack, simulator)
        cameras = {name: spec.open(name, context) for name, spec in rig.cameras.items()}
        controller = open_controller(context, rig.pacing(rate_hz), watching=False)
        sequencer = EpisodeSequencer(session, rig, None, listener, auto=operator is None)
        sent: list[JointSample] = []
        for now_ns in beats(clock, rate_hz):
            frames = {name: camera.capture(now_ns) for name, camera in cameras.items()}
            readings = Readings(now_ns, [], sent, frames)
            keys = operator(sequencer) if operator else OperatorInput()
            output = sequencer.step(readings, controller.status, simulator.state(), keys)
            if output is None:
                return
            for command in output.commands:
                controller.execute(command, now_ns)
            if output.target is not None and output.source is not None:
                controller.set_target(output.source, JointSample(now_ns, output.target), now_ns)
            sent = [each] if (each := controller.step(now_ns).sent) else []
            simulator.request(output.request)
